"""`lineal.segments()` and `lineal.params()`, under the real `lineal`."""

import json
import subprocess
import sys
from textwrap import dedent, indent

import pytest

from tests.support.lineal_cli import wait_for


def script(body, before="", arguments=""):
    loop = f"for segment in lineal.segments({arguments}):\n{indent(dedent(body), '    ')}"
    return f"import lineal\n{dedent(before)}\n{loop}"


def job(lineal, source, **spec):
    defaults = {"population": 1, "steps": 4, "perturbation_interval": 2, "max_retries": 0}
    return lineal.job(source, **defaults | spec)


def python(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)


def test_importing_the_trial_side_loads_nothing_slow():
    modules = python("import lineal, sys; print(*sys.modules)").stdout.split()
    assert "lineal" in modules
    assert not {"grpc", "pandas", "torch", "numpy", "inspect", "subprocess"} & set(modules)


def test_logged_numbers_arrive_exactly(lineal):
    source = script(
        """
        for step in segment.steps:
            odd = [math.nan, math.inf, -math.inf, 0.1][step - 1]
            segment.log(step, rate=segment.rate(step), odd=odd)
            segment.log(numpy.int64(step), **{"by/layer": numpy.float32(step / 4), "count": step})
        segment.log(step, sparse=True)
        segment.log_histogram(step, "spread", *numpy.histogram([1, 2, 2], 2))
        segment.finish(val_loss=numpy.array([step]))
        """,
        before="import math, numpy",
    )
    lineal("run", job(lineal, source, space={"learning_rate": 1.0, "warmup_steps": 2}))

    history = lineal.table("history", "study", 0)
    columns = {name: [row[name] for row in history] for name in history[0]}
    assert columns["rate"] == [0.5, 0.75, 0.5, 0.25]
    assert columns["odd"] == ["NaN", "Infinity", "-Infinity", 0.1]
    assert columns["by/layer"] == [0.25, 0.5, 0.75, 1]
    assert columns["count"] == [1, 2, 3, 4]
    assert columns["sparse"] == [None, 1, None, 1]
    assert columns["val_loss"] == [None, 2, None, 4]


def test_more_points_than_one_message_holds_all_arrive(lineal):
    source = script("""
        for step in segment.steps:
            segment.log(step, loss=step / 7)
        segment.finish(val_loss=0)
        """)
    lineal("run", job(lineal, source, steps=50_000, perturbation_interval=50_000))
    history = lineal.table("history", "study", 0, "--metric", "loss")
    assert [row["loss"] for row in history] == [step / 7 for step in range(1, 50_001)]


def test_a_point_is_visible_while_its_step_still_runs(lineal):
    source = script("segment.log(1, loss=5)\nthreading.Event().wait()", before="import threading")
    lineal.start("run", job(lineal, source))

    def first_loss():
        done = lineal("history", "study", 0, "--format", "json", check=False)
        return done.returncode == 0 and [row.get("loss") for row in json.loads(done.stdout)][:1]

    wait_for(lambda: first_loss() == [5])


def test_values_keep_their_types_and_defaults_fill_the_gaps(lineal):
    space = {"a": 1, "b": 0.5, "c": "text", "d": True, "e": {"choice": [[1, 2]]}}
    source = script(
        """
        values = repr([segment.params[name] for name in "abcdez"])
        assert values == "[1, 0.5, 'text', True, [1, 2], 9]", values
        segment.finish(val_loss=1)
        """,
        arguments="defaults={'a': 7, 'z': 9}",
    )
    lineal("run", job(lineal, source, space=space))
    assert lineal.table("best", "study")[0]["score"] == 1


def test_a_study_in_epochs_uses_the_scripts_steps_per_epoch(lineal):
    source = script("segment.finish(val_loss=segment.total_steps)", arguments="steps_per_epoch=10")
    lineal("run", job(lineal, source, steps=None, epochs=1.5, perturbation_interval=0.5))
    scored = [row for row in lineal.table("history", "study", 0) if row["val_loss"] is not None]
    assert [(row["step"], row["val_loss"]) for row in scored] == [(5, 15), (10, 15), (15, 15)]


def test_a_trial_can_stop_early(lineal):
    source = script("segment.finish(val_loss=1, stopped_at_step=3 if 3 in segment.steps else None)")
    lineal("run", job(lineal, source, steps=10))
    assert lineal.table("trials", "study")[0]["step"] == 3


def test_the_averaged_candidate_can_be_best(lineal, tmp_path):
    source = script("""
        (segment.output / "weights").write_text("raw")
        (segment.averaged_output / "weights").write_text("averaged")
        segment.finish(val_loss=2, averaged={"val_loss": 1})
        """)
    lineal("run", job(lineal, source, average_weights=True))
    assert lineal.table("best", "study", "--output", tmp_path / "best")[0]["score"] == 1
    assert (tmp_path / "best" / "weights").read_text() == "averaged"


@pytest.mark.parametrize("spec", [{"average_weights": True}, {"algorithm": None}])
def test_a_script_that_does_not_average_is_ranked_by_its_raw_weights(lineal, spec):
    source = script("segment.finish(val_loss=segment.params['learning_rate'] / segment.steps[-1])")
    lineal("run", job(lineal, source, population=4, steps=20, **spec))
    [best] = lineal.table("best", "study")
    assert (best["candidate"], best["step"]) == ("raw", 20)


def test_a_process_serves_only_segments_with_the_values_that_it_read(lineal):
    source = script(
        """
        assert (width, depth) == (segment.params["width"], 3)
        segment.log(segment.steps[0], pid=os.getpid())
        segment.finish(val_loss=1)
        """,
        before="""
        import os
        params = lineal.params(width=1, depth=3)
        width, depth = params["width"], params["depth"]
        """,
    )
    space = {"width": {"grid": [8, 16], "mutable": False}, "unread": {"uniform": [0, 1]}}
    path = job(lineal, source, population=4, steps=2, space=space)
    lineal("run", path, "--slots", 1)

    firsts = [lineal.table("history", "study", trial)[0] for trial in range(4)]
    assert {row["width"] for row in firsts} == {8, 16}
    assert len({(row["pid"], row["width"]) for row in firsts}) == len({r["pid"] for r in firsts})


def test_children_of_a_trial_are_not_the_trial(lineal):
    source = script(
        """
        segment.log(segment.steps[0], loss=1)
        if os.fork() == 0:
            segment.log(segment.steps[1], loss=2)
            os._exit(0)
        assert os.wait()[1] != 0
        spawned = "import lineal; print(lineal.in_study())"
        assert subprocess.check_output([sys.executable, "-c", spawned]) == b"False\\n"
        segment.finish(val_loss=1)
        """,
        before="import os, subprocess, sys",
    )
    lineal("run", job(lineal, source))
    assert [row["loss"] for row in lineal.table("history", "study", 0)] == [1, None, 1, None]
    assert "belongs to the parent of this forked process" in lineal("logs", "study").stdout


@pytest.mark.parametrize(
    ("body", "spec", "expected"),
    [
        ("pass", {}, "without calling segment.finish"),
        ("segment.log(0, loss=1)", {}, "step 0 is outside"),
        ("segment.log(1, loss='0.5')", {}, "the metric 'loss' must be one number, not '0.5'"),
        ("segment.finish(val_loss=[1, 2])", {}, "the metric 'val_loss' must be one number"),
        ("segment.log_histogram(1, 'h', [1], [0])", {}, "one more than its counts"),
        ("segment.rate(1)", {"space": {"x": 1}}, "needs a learning_rate"),
        ("{}['missing']", {}, "KeyError: 'missing'"),
        ("pass", {"steps": None, "epochs": 4}, "needs steps_per_epoch"),
        ("next(lineal.segments())", {}, "only once"),
    ],
)
def test_a_mistake_fails_the_study_and_is_named(lineal, body, spec, expected):
    assert expected in lineal.refused("run", job(lineal, script(body), **spec))


def test_a_script_that_names_its_batch_size_gets_half_after_running_out_of_memory(lineal):
    source = script("""
        segment.micro_batch_size = segment.max_micro_batch_size or 32
        if segment.micro_batch_size > 8:
            bytearray(2**60)
        segment.finish(val_loss=segment.micro_batch_size)
        """)
    lineal("run", job(lineal, source))
    assert lineal.table("best", "study")[0]["score"] == 8


def test_outside_a_study_the_defaults_give_one_whole_run(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    source = script(
        """
        segment.log(1, loss=1)
        (segment.output / "weights").touch()
        print(segment.steps, segment.rate(1), segment.checkpoint, lineal.params(width=4)["width"])
        segment.finish(val_loss=0.25)
        """,
        arguments="steps_per_epoch=5, defaults={'epochs': 2, 'learning_rate': 0.1}",
    )
    done = python(source)
    assert done.stdout == "range(1, 11) 0.1 None 4\n"
    [weights] = tmp_path.glob("*/weights")
    assert "0.25" in done.stderr
    assert str(weights.parent) in done.stderr


def test_outside_a_study_a_script_without_defaults_is_told_what_to_do():
    assert "lineal run JOB" in python(script("pass")).stderr
