"""Whole studies with the built-in trainer."""

import json
import struct

import pytest

from tests.trainer.scripted_worker import DIGITS

RATE = {"learning_rate": {"loguniform": [1e-5, 1e-1]}}


def digits_job(lineal, trainer=None, **spec):
    defaults = {"population": 4, "steps": 40, "perturbation_interval": 10}
    return lineal.job(trainer={"data": str(DIGITS)} | (trainer or {}), **(defaults | spec))


def lineages(lineal, study):
    """Without what depends on the machine."""
    left_out = "steps_per_second", "samples_per_second", "memory_bytes"
    tables = (lineal.table("history", study, trial, "--lineage") for trial in range(4))
    return [[row | dict.fromkeys(left_out) for row in table] for table in tables]


def test_quick_start_reads_digits_well(lineal):
    lineal("run", DIGITS.parents[1] / "digits.yaml")
    history = lineal.table("history", "digits", "best", "--lineage")
    assert [row["step"] for row in history] == list(range(1, len(history) + 1))
    assert history[-1]["val_accuracy"] > 0.96


def test_one_slot_and_four_give_the_same_history(lineal):
    histories = []
    for slots in 1, 4:
        name = f"slots{slots}"
        space = RATE | {"dropout": {"uniform": [0, 0.5]}, "batch_size": {"int": [8, 64]}}
        job = digits_job(lineal, name=name, space=space, average_weights=True)
        lineal("run", job, "--slots", slots)
        histories.append(lineages(lineal, name))
    assert histories[0] == histories[1]
    assert any(len({row["trial"] for row in lineage}) > 1 for lineage in histories[0])


def test_fused_study_has_the_history_of_one_trained_trial_by_trial(lineal):
    space = RATE | {"dropout": {"uniform": [0, 0.5]}}
    for name, fuse in ("fused", {}), ("alone", {"fuse": 1}):
        lineal("run", digits_job(lineal, {"hidden": [32]} | fuse, name=name, space=space))
    assert lineages(lineal, "fused") == lineages(lineal, "alone")
    # The members of a group share each step, and so its speed.
    speeds = {
        name: {lineal.table("history", name, i)[0]["steps_per_second"] for i in range(4)}
        for name in ("fused", "alone")
    }
    assert len(speeds["fused"]) == 1 < len(speeds["alone"])


def test_gpt_learns_from_text(lineal):
    gpt = {"model": "gpt", "width": 16, "depth": 1, "context": 16, "validation_fraction": 0.01}
    space = {"learning_rate": {"loguniform": [1e-2, 3e-2]}}
    lineal("run", digits_job(lineal, gpt, population=2, space=space))
    # Digits, commas and line ends, chosen blindly, would score 2.5.
    assert lineal.table("best", "study")[0]["score"] < 2.2


def test_child_takes_the_width_of_its_donor_with_the_weights(lineal, tmp_path):
    space = RATE | {"width": {"grid": [8, 24, 40, 56], "mutable": False}, "depth": 1}
    lineal("run", digits_job(lineal, space=space))
    own = [lineal.table("history", "study", trial) for trial in range(4)]
    assert any(len({row["width"] for row in history}) > 1 for history in own)
    for trial in range(4):
        lineage = lineal.table("history", "study", trial, "--lineage")
        assert len({row["width"] for row in lineage}) == 1

    lineal("best", "study", "--output", tmp_path / "best")
    weights = (tmp_path / "best" / "model.safetensors").read_bytes()
    header = json.loads(weights[8 : 8 + struct.unpack_from("<Q", weights)[0]])
    width = lineal.table("history", "study", "best")[-1]["width"]
    assert header["0.weight"]["shape"] == [width, 64]


def test_epochs_count_passes_over_the_training_examples(lineal):
    job = digits_job(lineal, {"batch_size": 500}, steps=None, epochs=2, perturbation_interval=1)
    lineal("run", job)
    history = lineal.table("history", "study", 0)
    # 1,438 of the 1,797 examples train.
    assert [row["step"] for row in history if row["val_loss"] is not None] == [3, 6]


def test_bad_data_fails_the_study_with_its_line(lineal):
    job = digits_job(lineal, {"data": "bad.csv"})
    (job.parent / "bad.csv").write_text("x,y\n1,a\noops,b\n")
    assert 'bad.csv: line 3: "oops" in column "x"' in lineal.refused("run", job)


@pytest.mark.parametrize(
    ("trainer", "spec", "key", "cause"),
    [
        ({"data": "absent.csv"}, {}, "trainer.data", "there is no file"),
        ({"batch_size": 0}, {}, "trainer.batch_size", "at least 1"),
        ({"task": "regresion"}, {}, "trainer.task", '"regression"'),
        ({"validation_fraction": 1}, {}, "trainer.validation_fraction", "below 1"),
        ({"hidden": [8]}, {"space": {"width": 4}}, "trainer.hidden", "no effect"),
        ({"heads": 2}, {}, "trainer.heads", 'no effect on the model "mlp"'),
        ({"model": "gpt", "heads": 3}, {}, "trainer.heads", "does not divide the width 128"),
        ({"model": "convnet"}, {}, "trainer.labels", "is required"),
        ({"activation_checkpointing": True}, {}, "trainer.activation_checkpointing", "cannot"),
        ({"fuse": 2}, {"space": {"batch_size": {"int": [8, 16]}}}, "trainer.fuse", "must be 1"),
        ({}, {"metric": "val_acuracy"}, "metric", '"val_accuracy"'),
        ({}, {"space": {"dropuot": 0.1}}, "space.dropuot", '"dropout"'),
        ({}, {"space": {"dropout": {"uniform": [0, 1]}}}, "space.dropout", "below 1"),
        ({}, {"space": {"width": {"choice": [8, 16]}}}, "space.width", "mutable: false"),
        ({}, {"space": {"batch_size": {"uniform": [8, 16]}}}, "space.batch_size", "whole"),
    ],
)
def test_job_that_the_trainer_cannot_honour_is_refused(lineal, trainer, spec, key, cause):
    message = lineal.refused("run", digits_job(lineal, trainer, **spec))
    assert key in message
    assert cause in message
