"""Checkpoints on their way between workers and to the archive, lost, and damaged."""

import json
import os
import shutil

import pytest

from tests.end_to_end.proxy import Proxy
from tests.end_to_end.trials import histories, job, notes, release, undisturbed, wait_for_reason
from tests.support.lineal_cli import wait_for

MEGABYTE = 1 << 20
STATES = f"**/{'?' * 32}/files/state.json"  # Of stored folders, not of drafts or trash.
TRAINED = 'note("trained", [segment.trial, segment.steps[0] - 1, os.environ.get("NODE")])\n'
BULK = f'(segment.output / "bulk").write_bytes(random.Random(str(state)).randbytes({MEGABYTE}))\n'


def start_worker(lineal, name, proxy=None):
    options = ["--scheduler", proxy.address] if proxy else []
    options += ["--slots", 1, "--no-links", "--work-dir", lineal.folder / name]
    worker = lineal.start("worker", *options, env={"NODE": name})
    wait_for(lambda: "connected" in worker.log.read_text())
    return worker


def damage(folder):
    """Changes a byte of each state, and leaves no other trace."""
    paths = list(folder.glob(STATES))
    for path in paths:
        before = path.stat()
        path.chmod(0o644)
        path.write_text(path.read_text().replace("0", "1", 1))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert paths


def test_workers_fetch_from_each_other_and_run_two_intervals_ahead_of_the_archive(lineal):
    lineal.start_scheduler()
    proxy = Proxy(lineal, MEGABYTE // 2)
    for name in "ab":
        start_worker(lineal, name, proxy)
    lineal("submit", job(lineal, end=TRAINED + BULK, population=2))
    wait_for_reason(lineal, "Waiting for checkpoints to reach the archive", trained_steps=40)
    assert not list(lineal.home.glob("archive/[0-9a-f]*[0-9a-f]/files/state.json"))
    # Both second segments start from the winner's checkpoint, which only one worker had.
    assert {node for _, start, node in notes(lineal, "trained") if start == 10} == {"a", "b"}
    download = lineal.start("best", "study", "--output", lineal.folder / "best")
    proxy.release()
    lineal("watch", "study")
    assert download.wait() == 0
    assert len(notes(lineal, "trained")) == 8
    assert histories(lineal) == undisturbed(lineal, population=2)


@pytest.mark.parametrize("trainer", ["same bytes", "same scores", "noisy"])
def test_worker_lost_with_its_disk_costs_two_intervals(lineal, trainer):
    lineal.start_scheduler()
    worker = start_worker(lineal, "a", Proxy(lineal, MEGABYTE // 2))
    end = TRAINED + BULK
    if trainer == "same scores":
        end += '(segment.output / "time").write_text(str(time.time()))'
    start = "random.Random.gauss = lambda *_: random.random()"
    lineal("submit", job(lineal, start=start if trainer == "noisy" else "", end=end))
    wait_for_reason(lineal, "Waiting for checkpoints to reach the archive", trained_steps=80)
    worker.kill()
    worker.wait()
    start_worker(lineal, "a")
    lineal("watch", "study")
    trained = [(trial, start) for trial, start, _ in notes(lineal, "trained")]
    assert {start for trial, start in trained if trained.count((trial, start)) > 1} == {0, 10}
    assert max(map(trained.count, trained)) == 2
    assert "is trained again" in lineal("logs", "study").stdout
    found = histories(lineal)
    [best] = lineal.table("best", "study", "--output", lineal.folder / "best")
    weight = json.loads((lineal.folder / "best/state.json").read_text())["weight"]
    assert abs(weight) == best["score"]
    assert lineal.table("history", "study", "best", "--lineage")[-1]["weight"] == weight
    assert trainer == "noisy" or found == undisturbed(lineal)


def test_broken_upload_resumes_and_no_file_is_sent_twice(lineal):
    lineal.start_scheduler()
    proxy = Proxy(lineal, 6 * MEGABYTE)
    start_worker(lineal, "a", proxy)
    end = f'(segment.output / "frozen").write_bytes(random.Random(0).randbytes({8 * MEGABYTE}))'
    # Until the first is archived, so that the later ones find its file there.
    step = 'if step == 11: hold("held")'
    lineal("submit", job(lineal, step=step, end=end, population=1))
    wait_for(lambda: proxy.stalled)
    wait_for(lambda: any(p.stat().st_size >= 5 * MEGABYTE for p in lineal.home.glob("**/frozen")))
    proxy.cut()
    wait_for(lambda: lineal.status("study")["unarchived_checkpoints"] == 0)
    release(lineal)
    lineal("watch", "study")
    assert 8 * MEGABYTE < proxy.sent < 10 * MEGABYTE


def pause_at_step_20(lineal, name):
    worker = start_worker(lineal, name)
    lineal("submit", job(lineal, step='if step == 21: hold("held")', end=TRAINED))
    wait_for(lambda: notes(lineal, "held"))
    lineal("pause", "study", "--now")
    wait_for(lambda: lineal.status("study")["unarchived_checkpoints"] == 0)
    release(lineal)
    return worker


def test_damaged_copy_on_a_worker_is_replaced_from_the_archive(lineal):
    lineal.start_scheduler()
    worker = pause_at_step_20(lineal, "a")
    damage(lineal.folder / "a")
    for path in (lineal.folder / "a").glob(STATES):
        path.touch()  # Within half a minute of its hashing, a file is read again only if touched.
    lineal("resume", "study")
    lineal("watch", "study")
    assert "is damaged" in worker.log.read_text()
    assert len(notes(lineal, "trained")) == 16
    assert histories(lineal) == undisturbed(lineal)


@pytest.mark.parametrize("fault", ["damaged", "deleted"])
def test_checkpoints_that_exist_nowhere_else_are_trained_again(lineal, fault):
    scheduler = lineal.start_scheduler()
    worker = pause_at_step_20(lineal, "a")
    worker.terminate()
    assert worker.wait() == 0
    damage(lineal.home / "archive")
    for path in lineal.home.glob("archive/*/files/state.json") if fault == "deleted" else []:
        path.unlink()
    assert "try again" in lineal.refused("best", "study", "--output", lineal.folder / "best")
    assert "Resume" in lineal.refused("best", "study", "--output", lineal.folder / "best")
    start_worker(lineal, "b")
    lineal("resume", "study")
    lineal("watch", "study")
    assert "is damaged or missing" in scheduler.log.read_text()
    assert lineal.status("study")["failed_attempts"] == 0
    assert histories(lineal) == undisturbed(lineal)


def test_damaged_best_of_a_finished_study_is_never_handed_out_and_stays(lineal):
    lineal("run", job(lineal))
    lineal.start_scheduler()
    damage(lineal.home / "archive")
    for _ in range(2):
        message = lineal.refused("best", "study", "--output", lineal.folder / "best")
        assert "state.json is damaged" in message
        assert "lineal replay" in message
    assert not list((lineal.folder / "best").glob("*"))
    next(lineal.home.glob("archive/*/files/state.json")).unlink()
    lineal("run", job(lineal, name="other", seed=9))
    assert lineal("backup", lineal.folder / "backup").stderr.count("of study is damaged") == 1
    lineal.env["LINEAL_HOME"] = str(lineal.folder / "backup")
    lineal("best", "other", "--output", lineal.folder / "best")


def delete_checkpoints(lineal):
    for path in lineal.home.glob("archive/*/files/state.json"):
        shutil.rmtree(path.parents[1])


def test_resuming_gets_a_missing_best_back_and_trains_no_further(lineal):
    lineal("run", job(lineal, stop={"score": 10}))
    delete_checkpoints(lineal)
    assert "Resume the study" in lineal.refused("best", "study", "--output", lineal.folder / "a")
    lineal.start_scheduler()
    start_worker(lineal, "a")
    lineal("resume", "study")
    lineal("watch", "study")
    assert lineal.status("study")["trained_steps"] == 40
    lineal("best", "study", "--output", lineal.folder / "best")


def test_cancelled_study_still_names_its_best_when_the_files_are_gone(lineal):
    scheduler = lineal.start_scheduler()
    worker = pause_at_step_20(lineal, "a")
    lineal("cancel", "study")
    best = lineal.table("best", "study")
    for daemon in worker, scheduler:
        daemon.terminate()
        daemon.wait()
    delete_checkpoints(lineal)
    lineal("replay", "study")
    assert lineal.table("best", "study") == best


@pytest.mark.parametrize("score", [-1, 99])
def test_study_does_without_a_lost_checkpoint_whose_trial_now_stops_earlier(lineal, score):
    lineal.start_scheduler()
    worker = start_worker(lineal, "a", Proxy(lineal, MEGABYTE // 2))
    end = f"""{BULK}if (segment.trial, step) == (1, 10):
    result["val_loss"] = {score}
    if not first_time("once"):
        result["stopped_at_step"] = 7
        (segment.output / "bulk").unlink()"""
    lineal("submit", job(lineal, end=end, steps=30, pbt={"quantile": 0}))
    wait_for_reason(lineal, "Waiting for checkpoints to reach the archive", trained_steps=80)
    worker.kill()
    worker.wait()
    start_worker(lineal, "a")
    lineal("watch", "study")
    assert [len(own) for own, _ in histories(lineal)] == [30] * 4
    assert lineal.table("best", "study", "--output", lineal.folder / "best")[0]["score"] >= 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write to read-only files")
@pytest.mark.parametrize("size", [10, 9 * MEGABYTE])
def test_trial_that_writes_into_its_checkpoint_harms_no_other_copy(lineal, size):
    end = f"""
        (segment.output / "bulk").write_bytes(bytes({size}))
        if segment.checkpoint: (segment.checkpoint / "bulk").write_text("mine")
        result["val_loss"] = abs(step - 30)
    """
    lineal("run", job(lineal, end=end, population=1))
    lineal("best", "study", "--output", lineal.folder / "best")
    assert (lineal.folder / "best/bulk").stat().st_size == size
    assert lineal.status("study")["retrained_segments"] == 0


def test_damaged_code_fails_the_study_until_it_is_submitted_again(lineal):
    lineal.start_scheduler()
    lineal("submit", job(lineal))
    [script] = lineal.home.glob("archive/*/files/train.py")
    script.unlink()
    start_worker(lineal, "a")
    assert "Submit the same job again" in lineal.refused("watch", "study")
    lineal("submit", job(lineal))
    lineal("resume", "study")
    lineal("watch", "study")


def test_archive_goes_to_another_disk_which_has_to_be_there(lineal, tmp_path):
    for _ in range(2):
        scheduler = lineal.start_scheduler("--archive", tmp_path / "disk")
        lineal("run", job(lineal))
        scheduler.terminate()
        scheduler.wait()
    assert list(tmp_path.glob("disk/*/*/files/state.json"))
    assert "is already in" in lineal.refused("scheduler", "--archive", tmp_path / "other")
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    assert "Is its disk mounted?" in lineal.refused("scheduler")
    (tmp_path / "unmounted").rename(tmp_path / "disk")
    lineal("best", "study", "--output", tmp_path / "best")
