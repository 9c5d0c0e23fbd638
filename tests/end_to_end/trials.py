"""A trial in plain Python, with places for a test to add its own lines."""

import json
import os
import textwrap

from tests.support.lineal_cli import wait_for

SCRIPT = """\
import json, os, pathlib, random, signal, sys, time
import lineal

NOTES = pathlib.Path(os.environ["NOTES"])

def note(name, value=""):
    with open(NOTES / name, "a") as file:
        file.write(json.dumps(value) + "\\n")

def first_time(name):
    try:
        (NOTES / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

def hold(name):
    note(name, os.getpid())
    while not (NOTES / "go").exists():
        time.sleep(0.01)

note("starts", os.getpid())
{start}
for segment in lineal.segments():
    if segment.checkpoint is None:
        state = dict(weight=random.Random(segment.seed).random(), moment=0.0, step=0)
    elif not segment.continues:
        state = json.loads((segment.checkpoint / "state.json").read_text())
    assert state["step"] == segment.steps[0] - 1
    for step in segment.steps:
        before = state["weight"]
        noise = random.Random(segment.seed + step).gauss(0, 0.1)
        state["moment"] = 0.5 * state["moment"] + state["weight"] + noise
        state["weight"] -= segment.rate(step) * state["moment"]
        state["step"] = step
        segment.log(step, before=before, weight=state["weight"], lr=segment.rate(step),
                    base=segment.params["learning_rate"])
{step}
    (segment.output / "state.json").write_text(json.dumps(state))
    result = dict(val_loss=abs(state["weight"]))
{end}
    segment.finish(**result)
"""
DEFAULTS = {
    "population": 4,
    "steps": 40,
    "perturbation_interval": 10,
    "space": {
        "learning_rate": {"loguniform": [1e-4, 1e-1]},
        "weight_decay": {"uniform": [0, 0.1]},
        "warmup_steps": {"int": [0, 30]},
    },
}


def job(lineal, start="", step="", end="", **spec):
    """`start` runs once in a process, `step` after each step, and `end` before each finish."""
    parts = {"start": (start, 0), "step": (step, 8), "end": (end, 4)}
    indented = {
        name: textwrap.indent(textwrap.dedent(text), " " * depth)
        for name, (text, depth) in parts.items()
    }
    (lineal.folder / "notes").mkdir(exist_ok=True)
    spec["env"] = {"NOTES": str(lineal.folder / "notes")} | spec.get("env", {})
    return lineal.job(SCRIPT.format(**indented), **(DEFAULTS | spec))


def notes(lineal, name):
    path = lineal.folder / "notes" / name
    lines = path.read_text().splitlines() if path.exists() else []
    return [json.loads(line) for line in lines]


def release(lineal):
    """Ends every `hold`."""
    (lineal.folder / "notes" / "go").touch()


def histories(lineal, study="study"):
    """Own and lineage history of each trial, checked for what must always hold."""
    found = []
    for trial in lineal.table("trials", study):
        own = lineal.table("history", study, trial["trial"])
        lineage = lineal.table("history", study, trial["trial"], "--lineage")
        for rows in own, lineage:
            assert [row["step"] for row in rows] == list(range(1, trial["step"] + 1))
            assert all(row["base"] == row["learning_rate"] for row in rows)
        assert all(row["trial"] == trial["trial"] for row in own)
        # The weights passed from each row of a lineage to the next.
        assert [row["before"] for row in lineage[1:]] == [row["weight"] for row in lineage[:-1]]
        found.append((own, lineage))
    return found


def undisturbed(lineal, **spec):
    lineal("run", job(lineal, name="calm", **spec))
    return histories(lineal, "calm")


def wait_for_reason(lineal, reason, **fields):
    def holds():
        status = lineal.status("study")
        return reason in (status["reason"] or "") and fields.items() <= status.items()

    wait_for(holds, reason)


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}")
