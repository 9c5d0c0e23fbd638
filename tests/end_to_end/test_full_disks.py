"""A full disk pauses a study, which goes on by itself and loses nothing."""

import contextlib
import subprocess

import pytest

from tests.end_to_end.trials import histories, job, notes, release, undisturbed, wait_for_reason
from tests.support.lineal_cli import wait_for
from tests.support.namespaces import run_apart

REASONS = {
    "home": "lineal.db: the disk is full",
    "archive": "The archive's disk is full",
    "work": "is full: cannot write to",
}


def fill_one_disk(lineal, name):
    disk = lineal.folder / name
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    scheduler = lineal.start_scheduler("--archive", lineal.folder / "archive")
    worker = lineal.start("worker", "--slots", 2, "--work-dir", lineal.folder / "work")
    lineal("submit", job(lineal, step='if step == 15: hold("held")', max_retries=0))
    wait_for(lambda: len(notes(lineal, "held")) == 2)
    wait_for(lambda: lineal.status("study")["unarchived_checkpoints"] == 0)
    with contextlib.suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    watcher = lineal.start("watch", "study")
    release(lineal)
    wait_for_reason(lineal, REASONS[name], state="paused")
    assert len(lineal.table("history", "study", 0)) >= 10
    (disk / "filler").unlink()
    assert watcher.wait(60) == 0
    assert scheduler.poll() is None
    assert worker.poll() is None
    assert lineal.status("study")["failed_attempts"] == 0
    assert histories(lineal) == undisturbed(lineal)


@pytest.mark.parametrize("disk", REASONS)
def test_study_pauses_with_the_reason_until_there_is_room(tmp_path, disk):
    run_apart(fill_one_disk, tmp_path, disk)
