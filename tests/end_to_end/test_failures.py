"""Trials that crash, leak, stop early or cannot work at all."""

import os

import pytest

from tests.end_to_end.trials import histories, is_alive, job, notes


@pytest.mark.parametrize(
    ("crash", "cause"),
    [
        ("raise ValueError('boom')", "ValueError: boom"),
        ("os._exit(3)", "status 3"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
    ],
)
def test_retried_steps_are_there_once_from_the_attempt_that_counted(lineal, crash, cause):
    step = f"""
        segment.log(step, pid=os.getpid())
        segment.micro_batch_size = 8
        if (segment.trial, step) == (1, 150) and first_time("crashed"):
            segment._sink._metrics.flush()
            note("doomed", os.getpid())
            {crash}
    """
    lineal("run", job(lineal, step=step, steps=200, perturbation_interval=100))
    own, _ = histories(lineal)[1]
    assert notes(lineal, "doomed")[0] not in {row["pid"] for row in own[100:]}
    assert lineal.status("study")["failed_attempts"] == 1
    assert cause in lineal("status", "study").stdout
    assert "out of memory with" not in lineal.status("study")["notes"]


def test_trial_that_keeps_failing_is_replaced_without_a_gap(lineal):
    step = 'if segment.params["kind"] == "bad" and step == 15: raise ValueError("boom")'
    space = {"learning_rate": 0.01, "kind": {"grid": ["a", "b", "c", "bad"], "mutable": False}}
    end = 'result["val_loss"] = 0 if segment.params["kind"] == "bad" else segment.trial + 1'
    lineal("run", job(lineal, step=step, end=end, space=space))
    assert [len(own) for own, _ in histories(lineal)] == [40] * 4
    assert "kept failing" in lineal("decisions", "study", 3).stdout


def test_round_completes_when_a_trial_stops_early(lineal):
    end = 'if (segment.trial, step) == (2, 20): result["stopped_at_step"] = 15'
    lineal("run", job(lineal, end=end, algorithm="random"))
    trials = [(trial["state"], trial["step"]) for trial in lineal.table("trials", "study")]
    assert trials == [("finished", 40), ("finished", 40), ("stopped", 15), ("finished", 40)]
    histories(lineal)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"start": "import no_such_module"}, ["Traceback", "No module named 'no_such_module'"]),
        ({"step": "1 / 0"}, ["Traceback", 'train.py", line', "ZeroDivisionError"]),
        ({"start": "sys.exit()"}, ["exited without asking for a segment"]),
        ({"command": "pyton train.py"}, ["status 127", "pyton"]),
        ({"end": "continue"}, ["without calling segment.finish"]),
        ({"metric": "val_los"}, ['metric "val_los"', "lr, base, before, weight, val_loss"]),
        ({"end": "result['val_loss'] = float('nan')"}, ["No checkpoint has a finite val_loss"]),
        ({"steps": None, "epochs": 2}, ["steps_per_epoch"]),
    ],
)
def test_script_that_cannot_work_fails_the_study_quickly(lineal, parts, expected):
    message = lineal.refused("run", job(lineal, population=50, **parts), "--slots", 2)
    for text in expected:
        assert text in message
    assert lineal.status("study")["state"] == "failed"
    assert len(notes(lineal, "starts")) < 20


def test_failed_study_with_nothing_committed_is_replaced(lineal):
    lineal.refused("run", job(lineal, start="raise ValueError"))
    lineal("run", job(lineal))
    assert lineal.status("study")["failed_attempts"] == 0


def test_failed_study_resumes_once_the_cause_is_gone(lineal):
    path = job(lineal, step='assert step < 25 or (NOTES / "mended").exists()')
    assert "Every trial fails after step 20" in lineal.refused("run", path)
    (lineal.folder / "notes" / "mended").touch()
    lineal("run", path)
    assert [len(own) for own, _ in histories(lineal)] == [40] * 4


def test_hung_trial_is_ended_and_retried_but_one_that_prints_is_not(lineal):
    step = """
        if step == 5 and first_time("hung"): hold("held")
        for _ in range(15 if step == 15 else 0): print("working"); time.sleep(0.2)
    """
    lineal("run", job(lineal, step=step, population=1, silence_timeout="2s"))
    assert lineal.status("study")["failed_attempts"] == 1
    assert "neither reported nor printed anything for 2s" in lineal("status", "study").stdout
    assert not is_alive(notes(lineal, "held")[0])


def test_bad_job_is_refused_before_anything_runs(lineal):
    path = job(lineal, perturbation_intervall=5)
    message = lineal.refused("run", path)
    assert f"{path}:" in message
    assert 'perturbation_intervall: unknown key. Did you mean "perturbation_interval"?' in message
    assert lineal.table("list") == []
    assert notes(lineal, "starts") == []


def test_out_of_memory_halves_the_batch_for_the_study(lineal):
    step = """
        segment.micro_batch_size = segment.max_micro_batch_size or 64
        if segment.micro_batch_size > 16: raise MemoryError
    """
    lineal("run", job(lineal, step=step, max_retries=0), "--slots", 1)
    status = lineal.status("study")
    assert status["failed_attempts"] == 2
    assert "now takes at most 16" in status["notes"]
    assert [len(own) for own, _ in histories(lineal)] == [40] * 4


def test_process_whose_memory_keeps_growing_is_recycled(lineal):
    path = job(lineal, start="leak = []", end="leak.append(b'x' * (64 << 20))", population=2)
    lineal("run", path, "--slots", 1)
    assert len(notes(lineal, "starts")) == 2
    assert "recycled" in lineal("logs", "study").stdout
    assert lineal.status("study")["failed_attempts"] == 0


def test_no_process_outlives_its_slot(lineal):
    start = """
        import subprocess
        daemon = "setsid sleep 600 > /dev/null 2>&1 & echo $!"
        note("children", int(subprocess.check_output(daemon, shell=True)))
    """
    lineal("run", job(lineal, start=start, step="if step == 5 and first_time('x'): os._exit(1)"))
    assert len(notes(lineal, "children")) >= 2
    assert not any(map(is_alive, notes(lineal, "children") + notes(lineal, "starts")))


def test_trial_leaves_nothing_in_shared_memory(lineal):
    start = """
        import ctypes, glob
        ctypes.CDLL("libomp.so").omp_get_max_threads()
        note("files", glob.glob(f"/dev/shm/*_{os.getpid()}_*"))
    """
    lineal("run", job(lineal, start=start, step="if step == 5 and first_time('x'): os._exit(1)"))
    assert all(notes(lineal, "files"))
    assert not any(os.path.exists(file) for files in notes(lineal, "files") for file in files)


def test_trial_that_deletes_its_checkpoint_harms_no_other(lineal):
    end = """
        if segment.checkpoint:
            (segment.checkpoint / "state.json").unlink()
    """
    lineal("run", job(lineal, end=end, population=8))
    histories(lineal)
    assert lineal.status("study")["failed_attempts"] == 0
