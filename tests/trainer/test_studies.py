"""Whole studies with the built-in trainer."""

import json
import struct

import pytest

from tests.trainer.scripted_worker import DIGITS

RATE = {"learning_rate": {"loguniform": [1e-5, 1e-1]}}


def digits_job(lineal, trainer=None, **spec):
    defaults = {"population": 4, "steps": 40, "perturbation_interval": 10}
    return lineal.job(trainer={"data": str(DIGITS)} | (trainer or {}), **(defaults | spec))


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
        histories.append([lineal.table("history", name, i, "--lineage") for i in range(4)])
    assert histories[0] == histories[1]
    assert any(len({row["trial"] for row in lineage}) > 1 for lineage in histories[0])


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
