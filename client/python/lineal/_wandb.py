"""The half of `lineal export --wandb` that calls W&B's client.

Standard input is a socket. The first line has the project and the study, and each later one is
`{METHOD: ARGUMENT}` in JSON, for a method of `Exporter`. The answer to a line is a step, or the
text of an error.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import select
import shutil
import socket
import sys
import threading
from pathlib import Path
from typing import Any

import wandb

from lineal._protocol import decode_params

# W&B's client tries again and again within this time, so an outage only delays the export.
_PATIENCE_SECONDS = 7 * 24 * 3600
# In an offline run's folder, once the run is whole.
_RECEIPT = "lineal.json"


class Exporter:
    def __init__(self, project: str, study: dict[str, Any]) -> None:
        self._entity, _, self._project = project.rpartition("/")
        self._study = study
        self._open: dict[str, wandb.Run] = {}
        self._receipts: dict[str, dict[str, Any]] = {}
        self._current: dict[str, Any] = {}

    def begin(self, wanted: dict[str, Any]) -> int:
        """Returns the last step that W&B has of the run."""
        self._current = wanted
        name, last = wanted["name"], wanted["last"]
        self._receipts[name] = {"step": last["end_step"], "checkpoint": bool(wanted["checkpoint"])}
        if name not in self._open:
            # An extended study may find another winner, which needs a run of its own.
            parts = [self._entity, self._project, self._study["name"], self._study["create_time"]]
            parts += [name, last["id"] if name == "best" else 0]
            run_id = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
            if _is_offline() and _keep_offline_run(run_id, self._receipts[name]):
                return int(last["end_step"])
            self._open[name] = self._init(run_id, name)
        config: Any = self._open[name].config
        config.update(decode_params(last["params"]), allow_val_change=True)
        return max(self._open[name].step - 1, 0)

    def _init(self, run_id: str, name: str) -> wandb.Run:
        return wandb.init(
            entity=self._entity or None,
            project=self._project,
            id=run_id,
            name=f"{self._study['name']}/{name}",
            group=self._study["name"],
            job_type="winner" if name == "best" else "trial",
            resume=None if _is_offline() else "allow",
            reinit="create_new",
            # All that W&B would collect is about this process, which did not train.
            settings=wandb.Settings(
                console="off",
                quiet=True,
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_save_requirements=False,
                init_timeout=_PATIENCE_SECONDS,
                x_graphql_retry_max=_PATIENCE_SECONDS // 60,
            ),
        )

    def add(self, part: dict[str, Any]) -> None:
        segment = part["segment"]
        held = {f"hparams/{name}": v for name, v in decode_params(segment["params"]).items()}
        if self._current["name"] == "best":
            held["lineage/trial"] = segment["trial"]
        rows = {step: dict(held) for step in range(part["first_step"], part["last_step"] + 1)}
        for series in part["series"]:
            points = [*map(float, series["values"]), *map(_histogram, series["histograms"])]
            steps = series["steps"] or range(series["first_step"], part["last_step"] + 1)
            # Names that start with "_", such as _step, are W&B's own.
            name = "metric." * series["name"].startswith("_") + series["name"]
            for step, point in zip(steps, points, strict=False):
                rows[step][name] = point
        run = self._open[self._current["name"]]
        for step, row in rows.items():
            run.log(row, step=step, commit=True)

    def end(self, _: object) -> None:
        name = self._current["name"]
        if name in self._open and self._current["checkpoint"]:
            best = self._study["name"] + "-best"
            self._open[name].log_artifact(self._current["checkpoint"], name=best, type="model")
        if name in self._open and self._current["complete"]:
            self._close(name)

    def finish(self, _: object) -> None:
        for name in list(self._open):
            self._close(name)
        wandb.teardown()

    def _close(self, name: str) -> None:
        run = self._open.pop(name)
        folder = Path(run.settings.sync_dir)
        run.finish()
        if _is_offline():
            (folder / _RECEIPT).write_text(json.dumps(self._receipts[name]))


def _is_offline() -> bool:
    return wandb.setup().settings.mode in ("offline", "dryrun")


def _keep_offline_run(run_id: str, wanted: dict[str, Any]) -> bool:
    """An offline run cannot be resumed, so one that lacks anything is removed, to be made anew."""
    for folder in Path(wandb.setup().settings.wandb_dir).glob(f"offline-run-*-{run_id}"):
        receipt = folder / _RECEIPT
        if receipt.exists():
            present = json.loads(receipt.read_text())
            if all(present[key] >= wanted[key] for key in wanted):
                return True
        shutil.rmtree(folder)
    return False


def _histogram(histogram: dict[str, Any]) -> wandb.Histogram | None:
    """Joins neighbouring bins where W&B would refuse so many."""
    edges, counts = ([*map(float, histogram[key])] for key in ("edges", "counts"))
    if not counts or len(edges) != len(counts) + 1:
        return None
    stride = math.ceil(len(counts) / wandb.Histogram.MAX_LENGTH)
    joined: Any = [sum(counts[first : first + stride]) for first in range(0, len(counts), stride)]
    kept: Any = [*edges[:-1:stride], edges[-1]]
    return wandb.Histogram(np_histogram=(joined, kept))


def _exit_with_parent(connection: socket.socket) -> None:
    """W&B's client would go on waiting for a server that is down."""
    hangup = select.poll()
    hangup.register(connection, select.POLLHUP)
    hangup.poll()
    os._exit(1)


def main() -> None:
    connection = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    threading.Thread(target=_exit_with_parent, args=[connection], daemon=True).start()
    lines = connection.makefile("rb")
    exporter = Exporter(**json.loads(next(lines)))
    connection.sendall(b"0\n")
    for line in lines:
        [(method, argument)] = json.loads(line).items()
        try:
            answer = str(getattr(exporter, method)(argument) or 0)
        except Exception as error:  # The client's errors have no common base.
            answer = " ".join(f"{type(error).__name__}: {error}".split())
        connection.sendall(answer.encode() + b"\n")
