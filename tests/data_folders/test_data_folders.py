"""This version opens the data folder of each release, and loses nothing of it."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.dashboard.toy import Site
from tests.data_folders.contents import read_tables, read_texts

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.gz"))
ODD = {3: "NaN", 5: "Infinity", 7: "-Infinity", 9: 0, 11: 5e-324}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def expected(request, lineal):
    with tarfile.open(request.param) as archive:
        archive.extractall(lineal.folder, filter="tar")
    lineal.start_scheduler("--no-dashboard")  # It upgrades the folder.
    return json.loads((lineal.folder / "expected.json").read_text())


def test_this_version_has_a_folder(lineal):
    assert f"{lineal('--version').stdout.strip()}.tar.gz" in [path.name for path in ARCHIVES]


def test_commands_tell_what_they_told_then(lineal, expected):
    tables = read_tables(lineal)
    assert tables.keys() == expected["tables"].keys()
    for command, rows in expected["tables"].items():
        for then, now in zip(rows, tables[command], strict=True):
            if command.startswith(("list", "status")) and then["state"] == "paused":
                del then["reason"]  # It says whether a scheduler runs.
            assert now.items() >= then.items(), command  # A later version may add columns.
            if command.startswith("history"):
                step = now["step"]
                assert now["third"] == step / 3
                assert now["odd/значение"] == ODD.get(step)
                spread = {"edges": [0, 0.5, 1], "counts": [step, 1]}
                assert now["spread"] == (None if step % 10 else spread)
    assert read_texts(lineal) == expected["texts"]
    assert expected["texts"]["best funnel 0 bytes.bin"] == bytes(range(256)).hex()

    steps = sum(trial["step"] for trial in tables["trials extended"])
    exported = lineal("export", "extended", "--csv", "-", "--tensorboard", lineal.folder / "runs")
    assert exported.stdout.count("\n") - 1 == steps == 180
    assert len(Site.serve(lineal).ask("segments", study="extended")) == 18


def test_studies_go_on_from_their_stored_code_and_checkpoints(lineal, expected):
    lineal.start("worker")
    lineal("resume", "paused")
    lineal("extend", "extended", "--steps", 70)
    lineal("replay", "funnel", "--name", "again", "--submit")
    for study, steps in ("paused", 40), ("extended", 70), ("again", 40):
        lineal("watch", study)
        rows = lineal.table("history", study, "best", "--lineage")
        assert [row["step"] for row in rows] == list(range(1, steps + 1))
        weights = [row["weight"] for row in rows]
        assert weights == sorted(weights, reverse=True)  # No checkpoint was lost on the way.
    [then] = expected["tables"]["best funnel"]
    assert lineal.table("best", "again")[0]["score"] == then["score"]
