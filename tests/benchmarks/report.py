"""What a benchmark is, and how its results are printed."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Run:
    seconds: float
    # Other figures of the same run, by name.
    figures: dict = field(default_factory=dict)


@dataclass
class Benchmark:
    # By the side's name: a function from a Scratch to a Run.
    sides: dict[str, Callable]
    # From every side's runs, fastest first, to the lines that compare them with the goals.
    judge: Callable
    # Runs of each side, unless --repeat says otherwise.
    repeat: int = 3


def goal(met, text):
    return f"{text}: {'met' if met else 'MISSED'}"


def speedup(runs):
    return runs["ray"][0].seconds / runs["lineal"][0].seconds


def faster_than_ray(runs, factor):
    return goal(speedup(runs) >= factor, f"{speedup(runs):.2f}x faster than Ray, goal {factor}x")


def faster_or_near_floor(runs, factor, floor, margin):
    """The goal gives way where the side `floor` shows that nothing could meet it."""
    limit = runs[floor][0].seconds
    excess = runs["lineal"][0].seconds / limit
    text = f"{excess:.2f}x the time of `{floor}`"
    if limit * factor <= runs["ray"][0].seconds:
        return [faster_than_ray(runs, factor), text]
    return [
        f"{speedup(runs):.2f}x faster than Ray; `{floor}` rules out {factor}x",
        goal(excess <= margin, f"{text}, goal {margin}x"),
    ]


def describe(side, runs):
    lines = [f"{side:7} " + "  ".join(f"{run.seconds:.3f} s" for run in runs)]
    for name in runs[0].figures:
        lines.append(f"{'':8}{name}: " + "  ".join(f"{run.figures[name]:.5g}" for run in runs))
    return lines
