"""`lineal check` tells a sound script from each common mistake."""

import re
import signal

import pytest

from tests.end_to_end.trials import is_alive, job, notes
from tests.support.lineal_cli import wait_for


def verdicts(done):
    """By topic, and for a mutation by its hyperparameter."""
    lines = re.findall(r"^(ok|unsure|FAILED) +(\w+) +(?:Changing (\w+))?", done.stdout, re.M)
    return {name or topic: verdict for verdict, topic, name in lines}


def check(lineal, *options, space=None, **parts):
    space = {"learning_rate": {"loguniform": [1e-4, 1e-1]}} | (space or {})
    done = lineal("check", job(lineal, space=space, **parts), *options, check=False)
    assert done.returncode == ("FAILED" in done.stdout), done.stdout + done.stderr
    return done


def test_sound_script_passes_and_leaves_nothing_behind(lineal):
    (scratch := lineal.folder / "tmp").mkdir()
    lineal.env["TMPDIR"] = str(scratch)
    ballast = '(segment.output / "ballast").write_bytes(bytes(2_000_000))'
    done = check(lineal, "--slots", 2, space={"warmup_steps": {"int": [0, 30]}}, end=ballast)
    topics = "start", "metric", "repeat", "resume", "learning_rate", "warmup_steps"
    assert verdicts(done) == dict.fromkeys(topics, "ok")
    assert "on 2 slots: 160 steps" in done.stdout
    assert "about 16 segments" in done.stdout
    assert "Up to about 22 MB: 11 checkpoints of 2 MB" in done.stdout
    assert lineal.table("list") == []
    assert not any(scratch.iterdir())
    assert not any(map(is_alive, notes(lineal, "starts")))


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        # The optimizer's state is not restored.
        ({"step": 'if step == segment.steps[-1]: state["moment"] = 0.0'}, {"resume": "FAILED"}),
        # The script never reads it.
        ({"space": {"dropout": {"uniform": [0, 1]}}}, {"dropout": "FAILED", "resume": "ok"}),
        (
            {"end": 'result["val_loss"] += len(open(NOTES / "n").read())', "step": 'note("n")'},
            {"repeat": "unsure", "resume": "unsure", "learning_rate": "unsure"},
        ),
        ({"end": 'result["val_loss"] = float("nan")'}, {"metric": "FAILED"}),
    ],
)
def test_mistake_gets_its_verdict(lineal, parts, expected):
    assert verdicts(check(lineal, **parts)).items() >= expected.items()


def test_missing_metric_is_named_with_the_nearest(lineal):
    assert 'Did you mean "val_loss"?' in check(lineal, metric="val_los").stdout


def test_value_that_shapes_the_model_gets_a_new_process_and_a_hint(lineal):
    done = check(
        lineal,
        space={"width": {"choice": [1, 2]}},
        start='width = lineal.params()["width"]',
        step='assert state.setdefault("width", width) == width, "size mismatch"',
    )
    assert verdicts(done)["width"] == "FAILED"
    assert "`mutable: false`" in done.stdout
    assert "size mismatch" in done.stdout


def test_crash_shows_its_output_without_secrets(lineal):
    lineal.env["KEY"] = "hunter2-hunter2"
    crash = 'sys.exit("no data for " + os.environ["KEY"])'
    output = lineal.refused("check", job(lineal, start=crash, secrets=["KEY"]))
    assert "no data for" in output
    assert "hunter2" not in output


def test_interrupt_ends_the_trial(lineal):
    checking = lineal.start("check", job(lineal, step='hold("held")'))
    [trial] = wait_for(lambda: notes(lineal, "held"))
    checking.send_signal(signal.SIGINT)
    assert checking.wait() == 130
    assert not is_alive(trial)
