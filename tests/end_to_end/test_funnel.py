"""How funnel reads the raw and averaged scores, on trials whose scores are formulas."""

import pytest

SCRIPT = """
import math, lineal

for segment in lineal.segments():
    step, values = segment.steps[-1], segment.params
    (segment.output / "state").write_text(str(step))
    (segment.averaged_output / "state").write_text(str(step))
    segment.finish(val_loss={raw}, averaged={{"val_loss": {averaged}}})
"""
RATE = {"learning_rate": {"loguniform": [1e-6, 1]}}
DECAY = {"weight_decay": {"loguniform": [1e-3, 1]}}


def decisions(lineal, raw, averaged, space, population=2):
    script = SCRIPT.format(raw=raw, averaged=averaged)
    job = lineal.job(script, algorithm="funnel", population=population, steps=100, space=space)
    lineal("run", job, "--slots", 1)
    return lineal.table("decisions", "study")


def changes(rows, action):
    """The step, name, old value and new value of each."""
    return [
        (row["step"], name, *values)
        for row in rows
        if row["action"] == action
        for name, values in (row["changes"] or {}).items()
    ]


def test_raw_score_counts_for_half_until_a_fifth_of_the_run(lineal):
    rows = decisions(lineal, "3", "1", RATE)
    scores = {row["step"]: row["score"] for row in rows if row["step"]}
    assert scores == {5: 2, 10: 2, 20: 1, 30: 1, 45: 1, 60: 1, 80: 1}


@pytest.mark.parametrize(("raw", "step", "factor"), [("0", 10, 1.7), ("2", 20, 1 / 1.7)])
def test_rate_is_tried_upwards_only_while_raw_weights_beat_the_average(lineal, raw, step, factor):
    loss = " + abs(math.log(values['learning_rate'] / 1e-3))"
    first = changes(decisions(lineal, raw + loss, "1" + loss, RATE), "copy")[0]
    assert first[:2] == (step, "learning_rate")
    assert first[3] == pytest.approx(first[2] * factor)


@pytest.mark.parametrize("start", [[1e-6, 1e-5], [0.1, 1]])
def test_best_value_is_found_on_either_side_of_the_starting_range(lineal, start):
    loss = "1 / step + abs(math.log10(values['dropout'] / 1e-3))"
    decisions(lineal, loss, loss, {"dropout": {"loguniform": [1e-6, 1], "start": start}})
    trial = lineal.table("best", "study")[0]["trial"]
    assert 2e-4 < lineal.table("trials", "study")[trial]["dropout"] < 5e-3


def test_lone_trial_that_gets_worse_is_given_more_decay(lineal):
    loss = "abs(step - 45) + values['weight_decay']"
    # At 80 it is still worse, but that may be due to the change.
    [(step, name, old, new)] = changes(decisions(lineal, loss, loss, DECAY), "continue")
    assert (step, name) == (60, "weight_decay")
    assert new > 3 * old


def test_each_copy_changes_one_value_and_all_values_are_tried(lineal):
    space = RATE | DECAY | {"warmup_steps": {"int": [0, 90]}, "act": {"choice": ["relu", "gelu"]}}
    rows = decisions(lineal, "2 / step", "1 / step", space, population=16)
    assert {len(row["changes"]) for row in rows if row["action"] == "copy"} == {1}
    assert {name for _, name, _, _ in changes(rows, "copy")} == set(space)
