"""W&B's real client, offline or against a stand-in on loopback, with error reporting off."""

import json
import signal

import psutil
import pytest
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.internal.datastore import DataStore

from tests.dashboard.toy import held_toy
from tests.export.studies import SMALL, histories
from tests.export.wandb_stand_in import StandIn
from tests.support.lineal_cli import wait_for

EXPORT = "export", "toy", "--wandb", "team/project"


def isolate(lineal, folder, monkeypatch, **settings):
    env = {key: value for key, value in lineal.env.items() if not key.startswith("WANDB_")}
    folders = dict.fromkeys(("DIR", "DATA_DIR", "CACHE_DIR", "CONFIG_DIR"), folder)
    settings |= folders | {"ERROR_REPORTING": "false"}
    env |= {f"WANDB_{key}": str(value) for key, value in settings.items()}
    monkeypatch.setattr(lineal, "env", env)


@pytest.fixture
def server(lineal, monkeypatch):
    stand_in = StandIn()
    waits = [
        f"X_{api}_RETRY_WAIT_{end}_SECONDS"
        for api in ("GRAPHQL", "FILE_STREAM")
        for end in ("MIN", "MAX")
    ]
    brisk = dict.fromkeys([*waits, "X_FILE_STREAM_TRANSMIT_INTERVAL"], 1)
    isolate(lineal, lineal.folder, monkeypatch, BASE_URL=stand_in.url, API_KEY="0" * 40, **brisk)
    yield stand_in
    stand_in.shutdown()
    stand_in.server_close()


def records(path):
    store = DataStore()
    store.open_for_scan(str(path))
    return [Record.FromString(data) for data in iter(store.scan_data, None)]


def offline_runs(folder):
    runs = [records(path) for path in folder.glob("wandb/offline-run-*/*.wandb")]
    named = {next(r.run.display_name for r in run if r.HasField("run")): run for run in runs}
    assert len(named) == len(runs)
    return named


def rows_of(run):
    return [
        {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in history}
        for history in (record.history.item for record in run if record.HasField("history"))
    ]


def check(lineal, found):
    expected = {f"toy/{name}": rows for name, rows in histories(lineal).items()}
    assert set(found) == set(expected)
    keys = {"_step": "step", "loss": "loss", "hparams/learning_rate": "learning_rate"}
    for name, rows in expected.items():
        for theirs, ours in keys.items():
            assert [repr(float(row[theirs])) for row in found[name]] == [
                repr(float(row[ours])) for row in rows
            ]
        assert [row["hparams/style"] for row in found[name]] == [row["style"] for row in rows]
    assert [row["lineage/trial"] for row in found["toy/best"]] == [
        row["trial"] for row in expected["toy/best"]
    ]


def test_offline_runs_hold_every_step_once_and_the_best_checkpoint(lineal, monkeypatch):
    isolate(lineal, lineal.folder, monkeypatch, MODE="offline")
    run = held_toy(lineal, step=75, **SMALL)
    assert "the winner's run" in lineal(*EXPORT).stdout
    assert {len(rows_of(run)) for run in offline_runs(lineal.folder).values()} == {50}
    run.release()
    run.wait()

    lineal(*EXPORT, "--checkpoint")
    folders = set(lineal.folder.glob("wandb/offline-run-*"))
    lineal(*EXPORT, "--checkpoint")
    assert set(lineal.folder.glob("wandb/offline-run-*")) == folders
    runs = offline_runs(lineal.folder)
    check(lineal, {name: rows_of(run) for name, run in runs.items()})
    assert rows_of(runs["toy/best"])[19]["grad_hist/embed.values"] == [1, 8, 60, 400, 380, 55, 9, 1]

    [artifact] = [record.artifact for record in runs["toy/best"] if record.HasField("artifact")]
    [file] = artifact.manifest.contents
    assert (artifact.name, file.path) == ("toy-best", "error")
    with open(file.local_path) as staged:
        assert float(staged.read()) == lineal.table("best", "toy")[0]["score"]


def test_an_outage_holds_up_neither_training_nor_shutdown(lineal, server):
    run = held_toy(lineal, step=75, **SMALL)
    export = lineal.start(*EXPORT, "--follow")
    wait_for(lambda: [len(rows) for rows in server.histories().values()] == [50] * 4)

    server.down = True
    run.release()
    assert run.wait() == 0
    wait_for(lambda: server.refusals > 1)
    helpers = psutil.Process(export.pid).children(recursive=True)
    export.send_signal(signal.SIGTERM)
    assert export.wait() == 130
    assert "The same command exports the rest" in export.log.read_text()
    wait_for(lambda: not any(map(is_alive, helpers)))

    # This one starts in the outage, and has to go on from what W&B has.
    server.refusals = 0
    export = lineal.start(*EXPORT)
    wait_for(lambda: server.refusals > 1)
    server.down = False
    assert export.wait() == 0, export.log.read_text()
    check(lineal, server.histories())


def test_a_following_export_catches_up_after_an_outage(lineal, server):
    run = held_toy(lineal, step=75, **SMALL | {"population": 2})
    export = lineal.start(*EXPORT, "--follow")
    wait_for(lambda: [len(rows) for rows in server.histories().values()] == [50] * 2)
    server.down = True
    run.release()
    assert run.wait() == 0
    wait_for(lambda: server.refusals > 1)
    server.down = False
    assert export.wait() == 0, export.log.read_text()
    check(lineal, server.histories())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_missing_package_and_a_bad_project_are_named(toy, tmp_path, monkeypatch):
    isolate(toy, tmp_path, monkeypatch, MODE="offline")
    assert "Invalid project name" in toy.refused("export", "toy", "--wandb", "a#b")
    (tmp_path / "wandb.py").write_text("raise ModuleNotFoundError('wandb')")
    toy.env["PYTHONPATH"] = f"{tmp_path}:{toy.env['PYTHONPATH']}"
    assert "needs the Python packages" in toy.refused(*EXPORT)
