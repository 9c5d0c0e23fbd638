"""Draws test loss against compute, a panel for each task."""

import matplotlib
from matplotlib.figure import Figure

from tests.benchmarks.quality.tasks import RUNS, TASKS

STYLES = {
    "funnel": ("#0072b2", "o"),
    "asha": ("#009e73", "s"),
    "random": ("#888888", "v"),
    "ray-pbt": ("#d55e00", "D"),
    "ray-pb2": ("#e69f00", "P"),
    "optuna": ("#cc79a7", "X"),
}


def write(summaries, path):
    figure = Figure(figsize=(10, 6), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for panel, (name, task) in zip(panels, TASKS.items(), strict=True):
        for method, (color, marker) in STYLES.items():
            points = [found for runs in RUNS if (found := summaries.get((name, method, runs)))]
            panel.errorbar(
                [point.cost * task.steps for point in points],
                [point.loss for point in points],
                [point.standard_error for point in points],
                color=color,
                marker=marker,
                capsize=2,
                label=method,
            )
        panel.set(title=name, xlim=0, xlabel="steps spent, with evaluation", ylabel="test loss")
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", title="± 1 standard error")
    # Text stays text, and the same results give the same ids.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "quality"}):
        figure.savefig(path, metadata={"Date": None})
