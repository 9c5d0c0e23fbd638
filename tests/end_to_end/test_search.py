"""What a search does and what it leaves in the history."""

import csv
import importlib.util
import io
import json

import pytest

from tests.end_to_end.trials import histories, job, notes


@pytest.mark.parametrize("algorithm", ["pbt", "funnel", "pb2", "asha", "random"])
def test_one_slot_and_four_give_the_same_whole_histories(lineal, algorithm):
    lineal("run", job(lineal, name="one", algorithm=algorithm), "--slots", 1)
    lineal("run", job(lineal, name="four", algorithm=algorithm), "--slots", 4, "--no-links")
    found = histories(lineal, "one")
    assert found == histories(lineal, "four")
    assert lineal.table("decisions", "one") == lineal.table("decisions", "four")
    copies = algorithm not in ("asha", "random")
    assert any(own != lineage for own, lineage in found) == copies


def test_childs_first_update_has_its_new_values_and_the_donors_state(lineal):
    lineal("run", job(lineal))
    copies = [row for row in lineal.table("decisions", "study") if row["action"] == "copy"]
    assert [copy["step"] for copy in copies] == [10, 20, 30]
    for copy in copies:
        step = copy["step"]
        donor = lineal.table("history", "study", copy["donor"])[step - 1]
        first = lineal.table("history", "study", copy["trial"])[step]
        old, new = copy["changes"]["learning_rate"]
        assert (donor["learning_rate"], first["learning_rate"]) == (old, new)
        ramp = min(1, (step + 1) / max(1, first["warmup_steps"]))
        assert first["lr"] == pytest.approx(new * ramp * (40 - step) / 40)
        assert first["before"] == donor["weight"]
        assert (copy["donor_rank"], copy["rank"], copy["donor_score"]) == (1, 4, donor["val_loss"])


def test_trial_swapped_out_and_back_equals_an_uninterrupted_one(lineal):
    settings = {"algorithm": "random", "steps": 60}
    lineal("run", job(lineal, name="swapped", **settings), "--slots", 1)
    lineal("run", job(lineal, name="whole", perturbation_interval=60, **settings), "--slots", 1)
    for trial in range(4):
        swapped, whole = (lineal.table("history", name, trial) for name in ("swapped", "whole"))
        assert [row["weight"] for row in swapped] == [row["weight"] for row in whole]


def test_start_up_is_paid_once_per_slot(lineal):
    lineal("run", job(lineal, population=8), "--slots", 2)
    assert len(notes(lineal, "starts")) == 2


def test_values_that_are_not_finite_are_stored_exactly_and_never_win(lineal):
    step = 'segment.log(step, odd=[float("nan"), float("inf"), -float("inf"), 5e-324][step % 4])'
    end = 'if segment.trial == 1: result["val_loss"] = float("nan")'
    lineal("run", job(lineal, step=step, end=end))
    rows = lineal.table("history", "study", 1)
    assert [row["odd"] for row in rows[:4]] == ["Infinity", "-Infinity", 5e-324, "NaN"]
    assert [row["val_loss"] for row in rows[8:10]] == [None, "NaN"]
    assert lineal.table("best", "study")[0]["trial"] != 1
    copies = [row for row in lineal.table("decisions", "study") if row["action"] == "copy"]
    assert [copy["trial"] for copy in copies] == [1, 1, 1]


def test_best_is_the_peak_with_its_checkpoint_and_schedule(lineal, tmp_path):
    end = 'result["val_loss"] = 0.5 if (segment.trial, step) == (2, 20) else 10 + segment.trial % 2'
    end += '\nif segment.trial == 2 and step > 20: result["val_loss"] = 99'
    output = lineal("run", job(lineal, end=end)).stdout
    assert "Best: val_loss 0.5 (trial 2, step 20)" in output
    assert "lineal history study best --lineage" in output
    [best] = lineal.table("best", "study", "--output", tmp_path / "best")
    assert (best["trial"], best["step"], best["score"]) == (2, 20, 0.5)
    last = lineal.table("history", "study", "best", "--lineage")[-1]
    assert json.loads((tmp_path / "best" / "state.json").read_text())["weight"] == last["weight"]
    assert lineal.table("schedule", "study")[-1]["last_step"] == last["step"] == 20

    (tmp_path / "best" / "state.json").write_text("mine")
    assert "--force" in lineal.refused("best", "study", "--output", tmp_path / "best")
    assert (tmp_path / "best" / "state.json").read_text() == "mine"


def test_averaged_weights_rank_trials_and_may_win(lineal, tmp_path):
    end = """
        (segment.averaged_output / "mean").write_text(str(step))
        result = dict(val_loss=100, averaged=dict(val_loss=-segment.trial - step))
    """
    lineal("run", job(lineal, end=end, algorithm=None))
    [best] = lineal.table("best", "study", "--output", tmp_path / "best")
    assert (best["candidate"], best["step"]) == ("averaged", 40)
    assert [path.name for path in (tmp_path / "best").iterdir()] == ["mean"]
    ranked = [row for row in lineal.table("decisions", "study") if row["rank"]]
    for row in ranked:
        averaged = -row["trial"] - row["step"]
        # At the first boundary, funnel gives the raw score half of the weight.
        assert row["score"] == (averaged if row["step"] > 10 else (averaged + 100) / 2)


def test_disk_use_follows_the_population_not_the_rounds(lineal):
    end = f"""
        inodes = set()
        for folder, _, files in os.walk({str(lineal.home)!r}) if step % 20 == 0 else ():
            try:
                inodes |= {{os.stat(folder + "/" + f).st_ino for f in files if f == "state.json"}}
            except FileNotFoundError:
                pass
        note("checkpoints", len(inodes))
    """
    lineal("run", job(lineal, end=end, population=8, steps=200, perturbation_interval=1))
    assert 8 <= max(notes(lineal, "checkpoints")) <= 3 * 8
    assert len(list(lineal.home.glob("**/state.json"))) <= 8 + 1
    lineal("delete", "study")
    assert not list(lineal.home.glob("**/state.json"))


def test_history_by_metric_range_and_downsampled(lineal):
    step = "segment.log(step, spiky=100.0 if step == 777 else 0.0)"
    lineal("run", job(lineal, step=step, population=1, steps=2000, perturbation_interval=500))
    query = "history", "study", 0, "--metric", "spiky"
    rows = lineal.table(*query, "--from", 499, "--to", 502)
    assert [row["step"] for row in rows] == [499, 500, 501, 502]
    assert "weight" not in rows[0]
    few = lineal.table(*query, "--max-points", 30)
    assert len(few) <= 30
    assert {row["step"] for row in few if row["spiky"]} == {777}
    text = lineal(*query, "--format", "csv").stdout
    assert len(list(csv.DictReader(io.StringIO(text)))) == 2000
    assert 'Did you mean "spiky"?' in lineal.refused("history", "study", 0, "--metric", "spikey")
    assert "The trials are 0 to 0" in lineal.refused("history", "study", 5)
    assert 'Did you mean "study"?' in lineal.refused("trials", "stuyd")


def test_replay_gives_the_winners_weights_and_another_seed_does_not(lineal):
    end = 'result["val_loss"] -= step'
    lineal("run", job(lineal, end=end, algorithm=None, steps=100))
    winner = lineal.table("history", "study", "best", "--lineage")
    assert len({row["trial"] for row in winner}) > 2
    lineal("replay", "study")
    lineal("replay", "study", "--seed", 7)
    same, other = (lineal.table("history", name, 0) for name in ("study-replay", "study-replay-7"))
    assert same == [row | {"trial": 0} for row in winner]
    assert [row["lr"] for row in other] == [row["lr"] for row in winner]
    assert other[-1]["weight"] != winner[-1]["weight"]
    assert "already finished" in lineal("replay", "study").stdout
    assert "--name" in lineal.refused("replay", "study", "--name", "study", "--restart")
    assert lineal.status("study")["state"] == "finished"


def test_finished_study_goes_on_with_one_history(lineal):
    path = job(lineal, steps=500, perturbation_interval=200)
    lineal("run", path)
    before = histories(lineal)
    assert "counts steps" in lineal.refused("extend", "study", "--epochs", 3)
    lineal("extend", "study", "--steps", 800)
    lineal("run", path)
    for (old, _), (own, _) in zip(before, histories(lineal), strict=True):
        assert len(own) == 800
        assert own[:500] == old
        assert own[-1]["lr"] == pytest.approx(own[-1]["learning_rate"] / 800)


def test_stop_rule_and_baseline_are_reported(lineal):
    values = {"learning_rate": 1e-6, "weight_decay": 0, "warmup_steps": 0}
    end = 'result["val_loss"] = 9 if segment.trial == 0 else 100 / step'
    path = job(lineal, end=end, baseline={"values": values, "keep": True}, stop={"score": 5})
    output = lineal("run", path).stdout
    assert "It reached the target of 5." in output
    assert "The baseline's best was 9, so the search gained 4." in output
    assert lineal.status("study")["trained_steps"] == 80
    assert {row["learning_rate"] for row in lineal.table("history", "study", 0)} == {1e-6}


@pytest.mark.parametrize("logs_rate", [True, False])
def test_exported_schedule_drives_pytorch_without_lineal(lineal, tmp_path, logs_rate):
    import torch

    space = {"learning_rate": {"loguniform": [1e-4, 1e-1]}, "weight_decay": {"uniform": [0, 1]}}
    space |= {"warmup_steps": 15, "text": "it's \\ \"odd\"\n'''", "flag": True}
    step = "segment.log(step, lr=segment.rate(step) / step)" if logs_rate else ""
    path = job(lineal, step=step, end='result["val_loss"] -= step', algorithm=None, space=space)
    if not logs_rate:
        script = path.parent / "train.py"
        script.write_text(script.read_text().replace("lr=", "rate="))
    lineal("run", path)
    lineal("schedule", "study", "--pytorch", tmp_path / "found.py")
    assert "--force" in lineal.refused("schedule", "study", "--pytorch", tmp_path / "found.py")

    spec = importlib.util.spec_from_file_location("found", tmp_path / "found.py")
    found = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(found)
    layer = torch.nn.Linear(1, 1)
    groups = [{"params": layer.weight}, {"params": layer.bias, "lr": 0.5, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, lr=1)
    scheduler = found.Schedule(optimizer)
    rows = lineal.table("history", "study", "best", "--lineage")
    assert found.STEPS == len(rows) == 40
    for row in rows:
        rate = row["lr" if logs_rate else "rate"]
        used = [(group["lr"], group["weight_decay"]) for group in optimizer.param_groups]
        assert used == [(rate, row["weight_decay"]), (rate / 2, 0)]
        assert scheduler.params == {name: row[name] for name in space}
        optimizer.step()
        scheduler.step()
