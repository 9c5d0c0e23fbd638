"""Turns the results into tables, and holds them against the goals."""

import math
import statistics
from collections import defaultdict
from typing import NamedTuple

from tests.benchmarks.quality import results
from tests.benchmarks.quality.tasks import ALL, PEER_RUNS, PEERS, RUNS, SITUATIONS, TASKS
from tests.benchmarks.report import goal


class Summary(NamedTuple):
    """Means over the seeds."""

    loss: float
    standard_error: float
    # Training and evaluation, in the steps of one full run.
    cost: float

    def __str__(self):
        return f"{self.loss:.4f} ± {self.standard_error:.4f}"


def summarize(studies):
    """By task, method and runs."""
    groups = defaultdict(list)
    for study in studies:
        groups[study.task, study.method, study.runs].append(results.read(study))
    summaries = {}
    for key, found in groups.items():
        losses = [result["test_loss"] for result in found]
        steps = [result["training_steps"] + result["evaluation_steps"] for result in found]
        summaries[key] = Summary(
            statistics.mean(losses),
            statistics.stdev(losses) / math.sqrt(len(losses)),
            statistics.mean(steps) / ALL[key[0]].steps,
        )
    return summaries


def table(summaries, names, methods):
    """In Markdown. A cell is the test loss, its standard error, and the cost."""
    rows = [["method", "runs", *names], ["---"] * (2 + len(names))]
    for method in methods:
        for runs in RUNS:
            cells = [summaries.get((name, method, runs)) for name in names]
            if any(cells):
                rows.append(
                    [method, str(runs), *(f"{c} ({c.cost:.1f})" if c else "" for c in cells)]
                )
    return [f"| {' | '.join(row)} |" for row in rows]


def lead(ours, theirs):
    """How much lower our loss is, and the standard error of that difference."""
    return theirs.loss - ours.loss, math.hypot(ours.standard_error, theirs.standard_error)


def matches(name, ours, theirs):
    gain, error = lead(ours, theirs)
    share = ours.cost / theirs.cost
    return goal(gain >= -error, f"  {name}: {gain:+.4f} ± {error:.4f} at {share:.2f} of the cost")


def goals(summaries):
    """A positive figure is funnel's lead in test loss."""
    yield f"funnel at {RUNS[0]} runs matches ray-pbt at {PEER_RUNS}"
    for name in TASKS:
        ours, theirs = summaries[name, "funnel", RUNS[0]], summaries[name, "ray-pbt", PEER_RUNS]
        yield matches(name, ours, theirs)

    yield "funnel matches the best peer at half its cost or less"
    for name in TASKS:
        theirs, peer = min((summaries[name, peer, PEER_RUNS], peer) for peer in PEERS)
        cheap = [runs for runs in RUNS if summaries[name, "funnel", runs].cost <= theirs.cost / 2]
        if cheap:
            ours = summaries[name, "funnel", cheap[-1]]
            yield matches(f"{name}, {cheap[-1]} runs against {peer}", ours, theirs)
        else:
            yield goal(False, f"  {name}: always over half the cost")

    yield "funnel beats asha overall (the mean over the tasks, as a share of asha's loss)"
    for runs in RUNS:
        gains, errors = [], []
        for name in TASKS:
            theirs = summaries[name, "asha", runs]
            gain, error = lead(summaries[name, "funnel", runs], theirs)
            gains.append(gain / theirs.loss)
            errors.append(error / theirs.loss)
        gain, error = statistics.mean(gains), math.hypot(*errors) / len(errors)
        yield goal(gain > error, f"  {runs} runs: {gain:+.2%} ± {error:.2%}")

    yield "funnel matches random at equal runs"
    for name in TASKS:
        for runs in RUNS:
            ours, theirs = (summaries[name, method, runs] for method in ("funnel", "random"))
            yield matches(f"{name}, {runs} runs", ours, theirs)

    yield "funnel beats itself without mutation"
    for name in SITUATIONS:
        for runs in RUNS:
            gain, error = lead(
                summaries[name, "funnel", runs], summaries[name, "funnel-fixed", runs]
            )
            yield goal(gain > error, f"  {name}, {runs} runs: {gain:+.4f} ± {error:.4f}")


def text(summaries, complete):
    lines = ["Test loss ± its standard error (cost in full runs, with evaluation)", ""]
    lines += [*table(summaries, TASKS, ("funnel", "asha", "random", *PEERS)), ""]
    lines += [*table(summaries, SITUATIONS, ("funnel", "funnel-fixed")), ""]
    if complete:
        lines += goals(summaries)
    return "\n".join(lines)
