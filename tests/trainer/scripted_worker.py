"""Plays the worker for the real lineal-trainer, so that a test chooses each segment."""

import itertools
import json
import os
import socket
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.support.lineal_cli import TIMEOUT_SECONDS

DIGITS = Path(__file__).parents[2] / "examples" / "data" / "digits.csv"
# Whether ./dev builds the trainer for CUDA.
HAS_GPU = Path("/dev/nvidiactl").exists() and os.environ.get("LINEAL_CUDA") != "0"


def numbered(params):
    return {name: {"number": value} for name, value in params.items()}


class TrainerFailed(Exception):
    def __init__(self, failure):
        super().__init__(failure["message"])
        self.kind = failure["kind"]
        self.failure = failure


@dataclass
class Result:
    id: int
    end_step: int
    folder: Path
    averaged_folder: Path
    # By name: a value for each step.
    series: dict
    # By name and step: a value or a histogram.
    layers: dict
    # By candidate.
    scores: dict
    execution: dict

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def data(self):
        return json.loads((self.folder / "data.json").read_text())


class ScriptedWorker:
    ids = itertools.count(1)

    def __init__(
        self,
        folder,
        data=DIGITS,
        *,
        threads=1,
        gpus=0,
        diagnostics=0,
        command=None,
        params=None,
        **trainer,
    ):
        self.folder = folder
        self.last = []
        defaults = {"model": "mlp", "precision": "fp32", "validation_fraction": 0.2}
        trainer = defaults | {"data": data, "hidden": [16], "batch_size": 32} | trainer
        name = uuid.uuid4().hex
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("\0" + name)
            listener.listen()
            listener.settimeout(TIMEOUT_SECONDS)
            env = os.environ | {"LINEAL_SOCKET": "@" + name, "OMP_WAIT_POLICY": "PASSIVE"}
            self.process = subprocess.Popen(command or ["lineal-trainer"], env=env)
            with listener.accept()[0] as connection:
                connection.settimeout(TIMEOUT_SECONDS)
                self.stream = connection.makefile("rw")
        welcome = {
            "unit": "steps",
            "threads": threads,
            "gpus": gpus,
            "params": numbered(params or {}),
        }
        self.send(welcome=welcome | {"diagnostics_interval": str(diagnostics), "trainer": trainer})
        self.is_ready = False

    def send(self, **message):
        print(json.dumps(message, default=str), file=self.stream, flush=True)

    def receive(self):
        message = json.loads(self.stream.readline())
        if "failure" in message:
            raise TrainerFailed(message["failure"])
        return message

    def ready(self):
        self.is_ready = self.is_ready or "ready" in self.receive()

    def train(self, steps, parent=None, *, total=100, average=False, limits=(0, 0), **params):
        members = [params | {"parent": parent}]
        return self.train_fused(steps, members, total=total, average=average, limits=limits)[0]

    def train_fused(self, steps, members, *, total=100, average=False, limits=(0, 0)):
        """Each member is its hyperparameters, and perhaps a `parent` and a `seed`."""
        self.ready()
        segments, results = [], {}
        for member in members:
            params = dict(member)
            parent, seed = params.pop("parent", None), params.pop("seed", 7)
            start = parent.end_step if parent else 0
            output, averaged = (Path(tempfile.mkdtemp(dir=self.folder)) for _ in range(2))
            result = Result(next(self.ids), start + steps, output, averaged, {}, {}, {}, {})
            results[result.id] = result
            numbers = {
                "id": result.id,
                "parent": parent.id if parent else 0,
                "start_step": start,
                "end_step": result.end_step,
                "total_steps": total,
                "seed": seed,
            }
            segment = {
                "params": numbered(params),
                "checkpoint": parent.folder if parent else "",
                "continues": numbers["parent"] in self.last,
                "output": output,
                "averaged_output": averaged if average else "",
            }
            segments.append(segment | {name: str(number) for name, number in numbers.items()})
        sizes = {"max_micro_batch_size": limits[0], "max_eval_batch_size": limits[1]}
        self.send(assignment={"segments": segments} | sizes)
        self.is_ready = False
        while not all(result.scores for result in results.values()):
            ((kind, message),) = self.receive().items()
            result = results[message["segment"]]
            if kind == "finish":
                result.scores = {each["name"]: each["metrics"] for each in message["candidates"]}
                result.execution = message["execution"]
            for chunk in message.get("series", ()):
                points = chunk.get("histograms") or list(map(float, chunk["values"]))
                if chunk["steps"]:
                    by_step = zip(chunk["steps"], points, strict=True)
                    result.layers.setdefault(chunk["name"], {}).update(by_step)
                else:
                    values = result.series.setdefault(chunk["name"], [])
                    assert chunk["first_step"] == start + len(values) + 1
                    values += points
        self.last = list(results)
        return list(results.values())

    def close(self):
        self.stream.close()
        self.process.wait(TIMEOUT_SECONDS)
