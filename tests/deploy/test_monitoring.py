"""/metrics and /healthz."""

import os
import re
import sqlite3

import pytest

from lineal.v1.study_pb2 import Study
from tests.dashboard.toy import Site, held_toy, toy_job
from tests.support.lineal_cli import wait_for


def scrape(lineal, site):
    token = (lineal.home / "read-token").read_text()
    response = site.request("/metrics", Authorization=f"Bearer {token}", Host="10.1.2.3:7171")
    assert response.status == 200, response.body
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = re.findall(r"^lineal_(\S+) (\S+)$", response.body.decode(), re.MULTILINE)
    return {name.replace('"', ""): float(value) for name, value in samples}


def test_metrics_take_the_read_token_and_health_takes_none(lineal):
    scheduler = lineal.start_scheduler("--dashboard", "127.0.0.1:0")
    site, apart = Site(scheduler), Site.serve(lineal)
    assert site.request("/metrics", Authorization=None).status == 401
    for file, status in ("token", 200), ("worker-token", 401), ("dashboard-token", 401):
        token = (lineal.home / file).read_text()
        assert site.request("/metrics", Authorization=f"Bearer {token}").status == status
    old = f"Bearer {(lineal.home / 'read-token').read_text()}"
    lineal("rotate", "read")
    assert site.request("/metrics", Authorization=old).status == 401
    assert scrape(lineal, site)["scheduler_up"] == 1
    for each in site, apart:
        assert each.request("/healthz", Authorization=None, Host="10.1.2.3").body == b"ok\n"

    scheduler.kill()
    wait_for(lambda: apart.request("/healthz").status == 503)
    assert scrape(lineal, apart)["scheduler_up"] == 0


def test_metrics_follow_a_study(lineal):
    run = held_toy(lineal, step=50, population=4, steps=200)
    running = scrape(lineal, run.site)
    assert (
        running.items()
        >= {
            "studies{state=running}": 1,
            "studies{state=finished}": 0,
            "study_state{study=toy,state=running}": 1,
            "study_trials{study=toy,state=running}": 1,
            "study_trials{study=toy,state=pending}": 3,
            "study_trained_steps{study=toy}": 50,
            "study_planned_steps{study=toy}": 800,
            "study_running_segments{study=toy}": 1,
            "study_committed_segments_total{study=toy}": 0,
            "study_waits_for_room{study=toy}": 0,
            "workers": 1,
            "troubled_workers": 0,
            "slots{state=busy}": 1,
            "slots{state=idle}": 0,
            "cpus{state=busy}": 1,
        }.items()
    )
    run.release()
    assert run.wait() == 0

    ended = scrape(lineal, Site.serve(lineal))
    assert ended["studies{state=finished}"] == 1
    assert ended["study_trials{study=toy,state=finished}"] == 4
    assert ended["study_committed_segments_total{study=toy}"] == 8
    assert ended["study_failed_attempts_total{study=toy}"] == 0
    rows = [row for trial in range(4) for row in lineal.table("history", "toy", trial)]
    assert ended["study_received_points_total{study=toy}"] >= len(rows) == 800
    assert ended["study_unarchived_checkpoints{study=toy}"] == 0
    [best] = lineal.table("best", "toy")
    assert ended["study_best_score{study=toy}"] == pytest.approx(best["score"], rel=1e-14)
    assert ended["workers"] == 0
    database = [lineal.home / name for name in ("lineal.db", "lineal.db-wal")]
    assert ended["stored_bytes{store=database}"] == sum(
        path.stat().st_size for path in database if path.exists()
    )
    disk = os.statvfs(lineal.home)
    assert ended["disk_size_bytes{store=archive}"] == disk.f_blocks * disk.f_frsize
    assert 0 < ended["disk_free_bytes{store=archive}"] < ended["disk_size_bytes{store=archive}"]


def test_old_studies_are_only_counted_and_the_archive_is_measured(lineal):
    lineal("run", toy_job(lineal, population=2, steps=100), "--no-dashboard")
    db = sqlite3.connect(lineal.home / "lineal.db", isolation_level=None)
    study = Study.FromString(db.execute("SELECT data FROM studies").fetchone()[0])
    study.end_time.seconds -= 7200
    db.execute("UPDATE studies SET data = ?", [study.SerializeToString()])
    db.close()
    site = Site.serve(lineal)
    files = [path for path in (lineal.home / "archive").rglob("*") if path.is_file()]
    size = sum({path.stat().st_ino: path.stat().st_size for path in files}.values())
    (lineal.home / "archive/draft-00").mkdir()
    os.link(files[0], lineal.home / "archive/draft-00/shared")
    for grown in 0, 1000:
        (lineal.home / "archive/draft-00/growing").write_bytes(bytes(grown))
        samples = scrape(lineal, site)
        assert samples["stored_bytes{store=archive}"] == size + grown
    assert samples["studies{state=finished}"] == 1
    assert not any("toy" in name for name in samples)
    lineal("delete", "toy")
    wait_for(lambda: scrape(lineal, site)["stored_bytes{store=archive}"] < size)
