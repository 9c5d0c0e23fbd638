"""The scheduler and workers as separate processes, and `lineal run` as one."""

import fcntl
import os
import pty
import shutil
import signal
import stat
import subprocess

import pytest

from tests.end_to_end.trials import histories, is_alive, job, notes, release, undisturbed
from tests.support.lineal_cli import wait_for

HOLD_AT_15 = 'if step == 15: hold("held")'


def wait_for_state(lineal, state, study="study"):
    wait_for(lambda: lineal.status(study)["state"] == state, f"{study} to be {state}")


def test_workers_without_a_shared_disk_serve_several_studies(lineal, tmp_path):
    lineal.start_scheduler()
    lineal("submit", job(lineal, name="first"))
    assert "None is connected" in lineal.status("first")["reason"]
    assert "Already submitted" in lineal("submit", job(lineal, name="first")).stdout
    assert "differs in seed" in lineal.refused("submit", job(lineal, name="first", seed=5))
    for name in "ab":
        lineal.start("worker", "--slots", 1, "--work-dir", tmp_path / name, "--no-links")
    assert "Best: " in lineal("submit", job(lineal, name="second"), "--wait").stdout
    lineal("watch", "first")
    assert histories(lineal, "first") == histories(lineal, "second")


def test_scheduler_killed_just_after_an_exploit_goes_on_from_the_donors_bytes(lineal):
    scheduler = lineal.start_scheduler()
    lineal.start("worker", "--slots", 4)
    lineal("submit", job(lineal, step='if step == 11: hold("held")'))
    wait_for(lambda: len(notes(lineal, "held")) == 4)
    assert "copies trial" in lineal("decisions", "study").stdout
    scheduler.kill()
    scheduler.wait()
    assert [trial["step"] for trial in lineal.table("trials", "study")] == [10] * 4
    lineal.start_scheduler()
    release(lineal)
    lineal("watch", "study")
    assert histories(lineal) == undisturbed(lineal)
    assert lineal.status("study")["failed_attempts"] == 0


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_workers_train_through_a_restart_and_deliver_everything_once(lineal, stop):
    scheduler = lineal.start_scheduler()
    lineal.start("worker", "--slots", 4)
    step = """
        print("step", segment.trial, step)
        if step == 15: hold("held")
    """
    lineal("submit", job(lineal, step=step, end='note("trained")'))
    wait_for(lambda: len(notes(lineal, "held")) == 4)
    scheduler.send_signal(stop)
    scheduler.wait()
    release(lineal)
    wait_for(lambda: len(notes(lineal, "trained")) == 8, "training without a scheduler")
    scheduler = lineal.start_scheduler()
    lineal("watch", "study")
    assert "is connected again" in scheduler.log.read_text()
    assert (len(notes(lineal, "starts")), len(notes(lineal, "trained"))) == (4, 16)
    lines = lineal("logs", "study").stdout.splitlines()
    assert len(lines) == len(set(lines)) == 160
    assert histories(lineal) == undisturbed(lineal)


def test_late_result_of_a_worker_given_up_for_dead_changes_nothing(lineal):
    scheduler = lineal.start_scheduler("--lease-timeout", 1)
    late = lineal.start("worker", "--slots", 1, env={"LATE": "1"})
    step = 'if step == 15 and "LATE" in os.environ: hold("held"); state["weight"] = 0'
    lineal("submit", job(lineal, step=step, end='note("trained", "LATE" in os.environ)'))
    wait_for(lambda: notes(lineal, "held"))
    late.send_signal(signal.SIGSTOP)
    wait_for(lambda: "given up for dead" in scheduler.log.read_text())
    lineal("pause", "study")
    release(lineal)
    wait_for(lambda: len(notes(lineal, "trained")) == 5, "the late result")
    late.send_signal(signal.SIGCONT)
    wait_for(lambda: scheduler.log.read_text().count("has joined") == 2)
    late.terminate()
    assert late.wait() == 0
    assert lineal.status("study")["trained_steps"] == 40
    lineal.start("worker")
    lineal("resume", "study")
    lineal("watch", "study")
    assert histories(lineal) == undisturbed(lineal)


def test_sigterm_to_a_worker_and_its_trials_uses_up_no_retry(lineal):
    lineal.start_scheduler()
    worker = lineal.start("worker", "--slots", 1)
    lineal("submit", job(lineal, step=HOLD_AT_15, max_retries=0))
    os.kill(wait_for(lambda: notes(lineal, "held"))[0], signal.SIGTERM)
    worker.terminate()
    assert worker.wait() == 0
    release(lineal)
    lineal.start("worker")
    lineal("watch", "study")
    assert histories(lineal) == undisturbed(lineal)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_round_completes_when_a_worker_dies_or_freezes(lineal, fault):
    lineal.start_scheduler("--lease-timeout", 2)
    worker = lineal.start("worker", "--slots", 1)
    lineal("submit", job(lineal, step='if step == 15 and first_time("once"): hold("held")'))
    [trial_process] = wait_for(lambda: notes(lineal, "held"))
    lineal.start("worker", "--slots", 1)
    wait_for(lambda: f":{worker.pid}." in lineal.status("study")["reason"], "the round to wait")
    worker.send_signal(fault)
    lineal("watch", "study")
    assert histories(lineal) == undisturbed(lineal)
    worker.kill()
    wait_for(lambda: not is_alive(trial_process), "the trial to die with its worker")


def test_sigterm_lets_a_segment_finish_within_the_grace_and_no_longer(lineal):
    lineal.start_scheduler()
    lineal("submit", job(lineal, step=HOLD_AT_15, population=1))
    for grace, steps in (0.1, 10), (60, 20):
        worker = lineal.start("worker", "--grace", grace)
        wait_for(lambda steps=steps: len(notes(lineal, "held")) == steps // 10)
        worker.terminate()
        if grace > 1:
            wait_for(lambda worker=worker: "Leaving" in worker.log.read_text())
            lineal("submit", job(lineal, name="other"))
            wait_for(lambda: "is leaving" in lineal.status("other")["reason"])
            release(lineal)
        assert worker.wait() == 0
        wait_for(lambda: "None is connected" in lineal.status("study")["reason"])
        assert lineal.status("study")["trained_steps"] == steps
    assert lineal.status("study")["failed_attempts"] == 0


def test_worker_that_fails_everything_is_set_aside_and_changes_no_decision(lineal):
    lineal.start_scheduler()
    bad = lineal.start("worker", "--slots", 1, env={"BAD": "1"})
    good = lineal.start("worker", "--slots", 1)
    wait_for(lambda: all("connected" in worker.log.read_text() for worker in (bad, good)))
    start = 'assert "BAD" not in os.environ, "no driver"'
    path = job(lineal, start=start, step="time.sleep(0.003)", steps=100)
    lineal("submit", path, "--wait")
    status = lineal.status("study")
    assert f":{bad.pid} is set aside" in status["notes"]
    assert "no driver" in status["notes"]
    assert status["failed_attempts"] == 1
    assert "kept failing" not in lineal("decisions", "study").stdout


def test_study_goes_only_to_a_worker_with_its_labels_and_says_so(lineal):
    lineal.start_scheduler()
    lineal.start("worker", "--label", "zone=a")
    lineal("submit", job(lineal, resources={"labels": {"zone": "b"}}))
    wait_for(lambda: "lacks the label zone=b" in lineal.status("study")["reason"])
    assert notes(lineal, "starts") == []
    lineal.start("worker", "--label", "zone=b", "--label", "disk=ssd")
    lineal("watch", "study")


def test_running_attempt_is_visible_live_with_its_output(lineal):
    lineal.start_scheduler()
    lineal.start("worker")
    step = 'if step == 15: print("halfway"); hold("held")'
    lineal("submit", job(lineal, step=step, population=1))
    wait_for(lambda: len(lineal.table("history", "study", 0)) == 15, "the live points")
    assert lineal.table("trials", "study")[0]["state"] == "running"
    follower = lineal.start("logs", "study", "--follow")
    wait_for(lambda: follower.log.read_text() == "[0] halfway\n")
    release(lineal)
    assert follower.wait() == 0


def test_backups_of_a_running_study_go_on_to_the_same_end(lineal, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk" / "mine.txt").touch()
    lineal.home.mkdir()
    (lineal.home / "archive").symlink_to(tmp_path / "disk")
    path = job(lineal, step='if step == 99: hold("held")', steps=100, perturbation_interval=2)
    run = lineal.start("run", path)
    wait_for(lambda: notes(lineal, "starts"))
    for name in "abc":
        lineal("backup", f"{tmp_path / name}/")
    assert "exists" in lineal.refused("backup", tmp_path / "a")
    release(lineal)
    assert run.wait() == 0
    expected = histories(lineal)
    assert (tmp_path / "disk" / "mine.txt").exists()
    shutil.rmtree(tmp_path / "disk")
    for name in "abc":
        lineal.env["LINEAL_HOME"] = str(tmp_path / name)
        assert lineal.status("study")["state"] == "running"
        lineal("run", path)
        assert histories(lineal) == expected


def test_pause_resume_cancel_and_delete(lineal):
    lineal.start_scheduler()
    lineal.start("worker", "--slots", 1)
    lineal("submit", job(lineal, step=HOLD_AT_15))
    [first] = wait_for(lambda: notes(lineal, "held"))
    assert "running" in lineal.refused("delete", "study")
    lineal("pause", "study", "--now")
    wait_for(lambda: not is_alive(first))
    assert lineal.status("study")["trained_steps"] == 40
    lineal("resume", "study")
    wait_for(lambda: len(notes(lineal, "held")) == 2)
    lineal("cancel", "study")
    wait_for(lambda: not is_alive(notes(lineal, "held")[1]))
    assert "cancelled" in lineal.refused("watch", "study")
    assert "cancelled" in lineal.refused("resume", "study")
    assert lineal.table("best", "study")[0]["step"] == 10
    lineal("delete", "study")
    assert lineal.table("list") == []


def test_log_that_nobody_reads_holds_nothing_up(lineal):
    ours, theirs = os.pipe()
    fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096)
    command = ["lineal", "scheduler", "--no-dashboard"]
    lineal.processes.append(subprocess.Popen(command, env=lineal.env, stdout=theirs))
    assert b"listening" in os.read(ours, 4096)
    os.write(theirs, bytes(4096))
    lineal("run", job(lineal, name="full"))
    os.close(ours)
    lineal("run", job(lineal, name="closed"))
    assert lineal.processes[0].poll() is None
    os.close(theirs)


def test_one_scheduler_per_folder_with_private_tokens(lineal):
    lineal.start_scheduler()
    assert "already running" in lineal.refused("scheduler")
    for name in "token", "worker-token", "read-token":
        assert stat.S_IMODE((lineal.home / name).stat().st_mode) == 0o600
    assert stat.S_IMODE(lineal.home.stat().st_mode) == 0o700


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_run_resumes_after_it_is_stopped(lineal, stop):
    path = job(lineal, step=HOLD_AT_15)
    run = lineal.start("run", path)
    wait_for(lambda: notes(lineal, "held"))
    run.send_signal(stop)
    assert run.wait() == (130 if stop == signal.SIGINT else -stop)
    wait_for(lambda: not any(map(is_alive, notes(lineal, "starts"))), "the trials to end")
    release(lineal)
    lineal("run", path)
    assert histories(lineal) == undisturbed(lineal)
    assert not list((lineal.home / "work").iterdir())


def test_changed_job_or_code_is_refused_until_restarted(lineal):
    lineal("run", job(lineal))
    assert "already finished" in lineal("run", job(lineal)).stdout
    for changed, name in ({"seed": 3}, "seed"), ({"start": "pass"}, "train.py"):
        message = lineal.refused("run", job(lineal, **changed))
        assert name in message
        assert "--restart" in message
    assert "lineal extend study --steps" in lineal.refused("run", job(lineal, steps=50))
    lineal("run", job(lineal, steps=50), "--restart")
    assert lineal.status("study")["trained_steps"] == 200


def test_second_run_takes_over_the_scheduler_of_the_first(lineal):
    first = lineal.start("run", job(lineal, name="first", step=HOLD_AT_15), "--slots", 1)
    wait_for(lambda: notes(lineal, "held"))
    second = lineal.start("run", job(lineal, name="second", step=HOLD_AT_15), "--slots", 1)
    wait_for(lambda: len(notes(lineal, "held")) == 2)
    first.send_signal(signal.SIGINT)
    first.wait()
    release(lineal)
    assert second.wait() == 0, second.log.read_text()
    assert lineal.status("first")["state"] == "paused"


def test_terminal_gets_a_live_table_and_a_pipe_plain_lines(lineal):
    ours, theirs = pty.openpty()
    command = ["lineal", "run", job(lineal)]
    subprocess.run(command, env=lineal.env | {"TERM": "xterm"}, stdout=theirs, check=True)
    screen = os.read(ours, 1 << 16).decode()
    assert "\x1b[J" in screen
    assert "trial  state" in screen
    assert "\x1b" not in lineal("run", job(lineal, name="piped")).stdout


@pytest.mark.parametrize(
    ("visible", "resources", "expected"),
    [
        (None, {"gpus": 1}, ["GPU-a", "GPU-b"]),
        (None, {"gpus": 0.5}, ["GPU-a", "GPU-a", "GPU-b", "GPU-b"]),
        (None, {"gpus": 1, "gpu_memory_gb": 80}, ["GPU-a"]),
        ("3,5", {"gpus": 2}, ["3,5"]),
        ("3,5", {}, [""] * 4),
        ("3,5", {"memory_gb": 3}, [""] * 3),
    ],
)
def test_each_trial_gets_its_gpus_and_threads(lineal, tmp_path, visible, resources, expected):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho GPU-a, 81559 MiB\necho GPU-b, 40960 MiB\n")
    tool.chmod(0o755)
    lineal.env["PATH"] = f"{tmp_path}:{lineal.env['PATH']}"
    lineal.env.pop("CUDA_VISIBLE_DEVICES", None)
    lineal.env |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    start = 'note("seen", [os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"]])'
    path = job(lineal, start=start, resources=resources | {"cpus": 3})
    lineal("run", path, "--cpus", 12, "--memory-gb", 10)
    assert sorted(notes(lineal, "seen")) == [[devices, "3"] for devices in expected]
    assert "2 GPUs" in lineal.refused("run", job(lineal, name="more", resources={"gpus": 3}))
