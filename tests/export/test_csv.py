import csv
import io

from tests.dashboard.toy import FORMULA, held_toy
from tests.export.studies import SMALL, histories
from tests.support.lineal_cli import wait_for


def read(path):
    return list(csv.DictReader(io.StringIO(path.read_text()))) if path.exists() else []


def test_every_step_of_every_trial_is_there_once_and_exact(toy, tmp_path):
    path = tmp_path / "toy.csv"
    for _ in range(2):
        assert "Exported 1200 steps of 4 trials" in toy("export", "toy", "--csv", path).stdout
    expected = [row for name, rows in histories(toy).items() if name != "best" for row in rows]
    for name in "step", "trial", "loss", "learning_rate":
        assert [repr(float(row[name])) for row in read(path)] == [
            repr(float(row[name])) for row in expected
        ]
    assert toy("export", "toy", "--csv", "-").stdout == path.read_text()
    assert [file.name for file in tmp_path.iterdir()] == ["toy.csv"]


def test_no_cell_is_a_formula(toy):
    rows = list(csv.reader(io.StringIO(toy("export", "toy", "--csv", "-").stdout)))
    cells = {cell for row in rows for cell in row}
    assert {f"'{FORMULA}", "'=cmd|<b>"} <= cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


def test_bad_targets_are_refused_and_nothing_is_lost(toy, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("precious")
    assert "--force" in toy.refused("export", "toy", "--csv", path)
    assert "Did you mean" in toy.refused("export", "tpy", "--csv", path, "--force")
    assert path.read_text() == "precious"
    toy("export", "toy", "--csv", path, "--force")
    assert len(read(path)) == 1200
    assert "not a plain file" in toy.refused("export", "toy", "--csv", tmp_path, "--force")
    assert "No such file" in toy.refused("export", "toy", "--csv", tmp_path / "no" / "toy.csv")
    assert "--tensorboard DIR" in toy.refused("export", "toy")
    assert "needs a file" in toy.refused("export", "toy", "--csv", "-", "--follow")


def test_following_shows_only_committed_steps_and_outlives_the_run(lineal):
    run = held_toy(lineal, step=75, **SMALL)
    path = lineal.folder / "toy.csv"
    export = lineal.start("export", "toy", "--csv", path, "--follow")
    assert {int(row["step"]) for row in wait_for(lambda: read(path))} == set(range(1, 51))
    run.release()
    assert run.wait() == export.wait() == 0
    assert len(read(path)) == 1200
