"""TensorBoard's own reader checks the files, their checksums included."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.dashboard.toy import held_toy, toy_job
from tests.export.studies import SMALL, histories
from tests.support.lineal_cli import wait_for

KEEP_ALL = {"scalars": 0, "histograms": 0, "tensors": 0}


def load(folder):
    """Keeps the points that a reader would purge as repeated, so that a double shows."""
    return EventAccumulator(str(folder), KEEP_ALL, purge_orphaned_data=False).Reload()


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*tfevents*")}


def check(lineal, folder):
    expected = histories(lineal)
    assert {path.parent.name for path in files(folder)} == set(expected)
    for name, rows in expected.items():
        run = load(folder / "toy" / name)
        tags = {"loss": "loss", "val_loss": "val_loss", "hparams/learning_rate": "learning_rate"}
        tags |= {"lineage/trial": "trial"} if name == "best" else {}
        for tag, key in tags.items():
            points = {row["step"]: float(row[key]) for row in rows if row[key] is not None}
            assert [event.step for event in run.Scalars(tag)] == list(points)
            values = [event.value for event in run.Scalars(tag)]
            assert values == pytest.approx(list(points.values()), rel=1e-6, nan_ok=True)
    assert len({row["learning_rate"] for row in expected["best"]}) > 1


def test_every_step_is_there_and_a_second_export_changes_nothing(toy, tmp_path):
    toy("export", "toy", "--tensorboard", tmp_path)
    before = files(tmp_path)
    toy("export", "toy", "--tensorboard", tmp_path)
    assert files(tmp_path) == before
    check(toy, tmp_path)

    run = load(tmp_path / "toy" / "trial-0")
    histograms = run.Histograms("grad_hist/embed")
    assert [event.step for event in histograms] == list(range(20, 301, 20))
    first = histograms[0].histogram_value
    assert (first.bucket, first.num) == ([1, 8, 60, 400, 380, 55, 9, 1], 914)
    assert -first.min == first.max == first.bucket_limit[-1]
    style = toy.table("history", "toy", 0)[0]["style"]
    assert run.Tensors("hparams/style")[0].tensor_proto.string_val == [f"    {style}".encode()]


def test_a_running_study_is_exported_piece_by_piece(lineal):
    run = held_toy(lineal, step=75, **SMALL)
    folder = lineal.folder / "runs"
    assert "has not ended" in lineal("export", "toy", "--tensorboard", folder).stdout
    assert load(folder / "toy" / "trial-0").Scalars("loss")[-1].step == 50

    (dropped,) = files(folder / "toy" / "trial-1")
    dropped.unlink()
    export = lineal.start("export", "toy", "--tensorboard", folder, "--follow")
    wait_for(dropped.exists)
    assert "Another export" in lineal.refused("export", "toy", "--tensorboard", folder)
    run.release()
    assert run.wait() == export.wait() == 0
    check(lineal, folder)

    lineal("extend", "toy", "--steps", 400)
    lineal("run", lineal.folder / "jobs/toy/job.json", "--continue", "--no-dashboard")
    lineal("export", "toy", "--tensorboard", folder)
    assert load(folder / "toy" / "trial-0").Scalars("loss")[-1].step == 400
    check(lineal, folder)


def test_another_study_of_the_same_name_is_replaced_only_by_force(toy, lineal):
    folder = lineal.folder / "runs"
    toy("export", "toy", "--tensorboard", folder)
    before = files(folder)
    lineal("run", toy_job(lineal, **SMALL | {"population": 2, "steps": 100}), "--no-dashboard")
    assert "--force" in lineal.refused("export", "toy", "--tensorboard", folder)
    assert files(folder) == before
    lineal("export", "toy", "--tensorboard", folder, "--force")
    assert {path.parent.name for path in files(folder)} == {"trial-0", "trial-1", "best"}
    assert len(load(folder / "toy" / "trial-0").Scalars("loss")) == 100
