"""The study that is exported, and what a tracker should hold of it."""

SMALL = {"population": 4, "steps": 300, "perturbation_interval": 50}


def histories(lineal):
    """By the name of its run, the rows of each trial's history and of the winner's lineage."""
    trials = [row["trial"] for row in lineal.table("trials", "toy")]
    found = {f"trial-{trial}": lineal.table("history", "toy", trial) for trial in trials}
    return found | {"best": lineal.table("history", "toy", "best", "--lineage")}
