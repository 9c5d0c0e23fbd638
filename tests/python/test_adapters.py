"""What every adapter promises, checked with the real framework under the real `lineal`."""

import math
import statistics
from itertools import pairwise

import pytest
from pytest import approx

from lineal import Client
from tests.python import studies

FRAMEWORKS = ["torch", "huggingface", "lightning", "fastai"]
STEPS_PER_EPOCH = 6
EPOCHS, EXTENDED = [2, 2.5], 3.5


def update_of(row, updates):
    [update] = [u for u in updates if (u["trial"], u["step"]) == (row["trial"], row["step"])]
    return update


def check_values(script, row, update):
    epochs = EXTENDED if row["step"] > max(EPOCHS) * STEPS_PER_EPOCH else row["epochs"]
    total = round(epochs * STEPS_PER_EPOCH)
    assert row["lr"] == approx(script.expected_rate(row, total), rel=1e-4)
    assert row["lr"] == max(update["rates"])
    assert row["wd"] == max(update["decays"]) == row["weight_decay"]
    assert update["rates"] == approx([row["lr"] * share for share in script.RATE_SHARES])
    assert update["decays"] == approx([row["wd"] * share for share in script.DECAY_SHARES])


def check_logs(script, row, update):
    assert row["loss_scale"] == script.probe.LOSS_SCALE
    assert min(row["grad_norm"], script.probe.CLIP) == approx(update["grad_norm"], rel=1e-4)
    assert 0 < row["loss"] < 10
    assert row["samples_per_second"] == approx(8 * row["steps_per_second"])
    assert row["memory_bytes"] == approx(update["memory"], rel=0.2)
    layers = {
        k.partition("/")[2]: v
        for k, v in row.items()
        if k.startswith("grad_norm/") and v is not None
    }
    assert bool(layers) == (row["step"] % 5 == 0)
    if layers:
        assert math.hypot(*layers.values()) == approx(row["grad_norm"], rel=1e-4)
    for layer in layers:
        assert row[f"weight_norm/{layer}"] > 0
        assert row[f"grad_nonfinite/{layer}"] == 0


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_history_holds_what_the_optimizer_used_and_replays_bit_for_bit(lineal, framework, tmp_path):
    script = studies.script(framework)
    space = {
        "learning_rate": {"loguniform": [1e-3, 1e-1]},
        "weight_decay": {"uniform": [0, 0.1]},
        "warmup_steps": {"int": [0, 8]},
        "epochs": {"grid": EPOCHS},
    }
    # It is never replaced, so one run is sure to have the length that can be extended.
    kept = {"learning_rate": 0.02, "weight_decay": 0, "warmup_steps": 3, "epochs": max(EPOCHS)}
    job = studies.job(
        lineal,
        framework,
        {"scaler": True, "workers": 1, "t5": True},
        population=4,
        baseline={"values": kept, "keep": True},
        space=space,
        perturbation_interval=0.5,
        average_weights=True,
        diagnostics_interval=5,
    )
    lineal("run", job, "--slots", 1)
    lineal("extend", "study", "--epochs", EXTENDED)  # From the middle of an epoch.
    lineal("run", job, "--slots", 1)
    updates = studies.updates(lineal)

    own = [row for trial in range(4) for row in lineal.table("history", "study", trial)]
    assert len(own) == len(updates)
    assert {t["step"] for t in lineal.table("trials", "study")} - {12} == {21}
    for row in own:
        check_values(script, row, update_of(row, updates))
        check_logs(script, row, update_of(row, updates))

    # A child's first update has new values, and its donor's weights and moments.
    exploits = 0
    for trial in range(4):
        for old, new in pairwise(lineal.table("history", "study", trial, "--lineage")):
            assert update_of(new, updates)["before"] == update_of(old, updates)["after"]
            exploits += new["trial"] != old["trial"] and new["wd"] != old["wd"]
    assert exploits

    assert len({update["pid"] for update in updates}) == 2, "start-up is paid once a run"
    assert max(update["children"] for update in updates) == 1

    [best] = lineal.table("best", "study", "--output", tmp_path / "best")
    score, last_weight = script.load(tmp_path / "best")
    assert score == approx(best["score"], rel=2e-3)  # The study scored in half precision.
    rows = lineal.table("history", "study", "best", "--lineage")[-3:]
    weights = [update_of(row, updates)["weight"] for row in rows]
    expected = statistics.mean(weights) if best["candidate"] == "averaged" else weights[-1]
    assert last_weight.flatten()[0].item() == approx(expected, rel=1e-5)

    lineal("replay", "study")
    lineage = lineal.table("history", "study", "best", "--lineage")
    replayed = studies.updates(lineal)[len(updates) :]
    assert [u["after"] for u in replayed] == [update_of(row, updates)["after"] for row in lineage]
    assert lineal.table("best", "study-replay")[0]["score"] == best["score"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_500_switches_change_no_bit_and_leak_nothing(lineal, framework):
    options = {"epochs": 11}
    updates = studies.run(
        lineal,
        framework,
        options,
        population=9,
        steps=11 * STEPS_PER_EPOCH,
        perturbation_interval=1,
        **studies.NEVER_REPLACED,
    )
    assert studies.switches(updates) >= 500

    plain = studies.run_plain(framework, options, updates[0]["seed"])
    assert len(plain) == 11 * STEPS_PER_EPOCH
    reached = {(update["step"], update["after"]) for update in updates}
    assert [u["step"] for u in plain if (u["step"], u["after"]) not in reached] == []
    assert len(reached) == len(updates), "each trial has its own seed"

    early, late = updates[50:100], updates[-50:]
    assert len({update["pid"] for update in updates}) == 1
    for resource in ("hooks", "files", "children"):
        assert max(u[resource] for u in late) <= max(u[resource] for u in early), resource
    assert min(u["memory"] for u in late) - max(u["memory"] for u in early) < 8 * 2**20


# GPT-2 divides its loss by the labels of the whole step, and T5 by those of one batch.
T5 = {"t5": True, "arguments": {"per_device_eval_batch_size": 2}}


@pytest.mark.parametrize(
    ("framework", "options"), [*((each, {}) for each in FRAMEWORKS), ("huggingface", T5)]
)
def test_running_out_of_memory_halves_the_batch_and_keeps_the_step(lineal, framework, options):
    options = options | {"splittable": True, "epochs": 1}
    updates = studies.run(
        lineal, framework, options | {"fits": 2}, population=1, epochs=1, perturbation_interval=0.5
    )

    client = Client(lineal.home)
    assert client.status("study").max_micro_batch_size == 2
    sizes = client.segments("study", 0)[["micro_batch_size", "eval_batch_size"]]
    assert sizes.to_numpy().tolist() == [[2, 2], [2, 2]]
    plain = studies.run_plain(framework, options, updates[0]["seed"])
    history = lineal.table("history", "study", 0)
    assert len(history) == len(plain) == STEPS_PER_EPOCH
    for row, split, whole in zip(history, updates[-STEPS_PER_EPOCH:], plain, strict=True):
        assert split["weight"] == approx(whole["weight"], abs=1e-5)
        assert row["samples_per_second"] == approx(8 * row["steps_per_second"])
        assert split["grad_norm"] == approx(whole["grad_norm"], rel=1e-3)


@pytest.mark.parametrize(
    ("framework", "options"),
    [
        ("huggingface", {"lora": True, "arguments": {"metric_for_best_model": "loss"}}),
        ("lightning", {"plateau": True}),
        ("fastai", {"fine_tune": True}),
    ],
)
def test_early_stopping_ends_each_trial_where_it_would_end_alone(lineal, framework, options):
    options = options | {"epochs": 8, "patience": 3}
    updates = studies.run(
        lineal,
        framework,
        options,
        population=3,
        epochs=8,
        perturbation_interval=0.5,
        **studies.NEVER_REPLACED,
    )

    plain = studies.run_plain(framework, options, updates[0]["seed"])
    assert len(plain) < 8 * STEPS_PER_EPOCH
    assert [trial["step"] for trial in lineal.table("trials", "study")] == [len(plain)] * 3
    assert {update["after"] for update in plain} <= {update["after"] for update in updates}
    if options.get("lora"):
        lineal("best", "study", "--output", lineal.folder / "best")
        files = {path.name: path.stat().st_size for path in (lineal.folder / "best").iterdir()}
        assert "adapter_model.safetensors" in files
        assert "model.safetensors" not in files
