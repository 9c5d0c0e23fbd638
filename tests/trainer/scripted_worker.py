"""Plays the worker for the real lineal-trainer, so that a test chooses each segment."""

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


class TrainerFailed(Exception):
    def __init__(self, failure):
        super().__init__(failure["message"])
        self.kind = failure["kind"]


@dataclass
class Result:
    end_step: int
    folder: Path
    averaged_folder: Path
    series: dict
    # By candidate.
    scores: dict
    execution: dict

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def data(self):
        return json.loads((self.folder / "data.json").read_text())


class ScriptedWorker:
    def __init__(self, folder, data=DIGITS, unit="steps", threads=1, gpus=0, **trainer):
        self.folder = folder
        self.last = None
        defaults = {"task": "classification", "precision": "fp32", "validation_fraction": 0.2}
        trainer = defaults | {"data": data, "hidden": [16], "batch_size": 32} | trainer
        name = uuid.uuid4().hex
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("\0" + name)
            listener.listen()
            listener.settimeout(TIMEOUT_SECONDS)
            env = os.environ | {"LINEAL_SOCKET": "@" + name}
            self.process = subprocess.Popen(["lineal-trainer"], env=env)
            with listener.accept()[0] as connection:
                connection.settimeout(TIMEOUT_SECONDS)
                self.stream = connection.makefile("rw")
        self.send(
            welcome={
                "unit": unit,
                "threads": threads,
                "gpus": gpus,
                "params": {},
                "trainer": trainer,
            }
        )

    def send(self, **message):
        print(json.dumps(message, default=str), file=self.stream, flush=True)

    def receive(self):
        message = json.loads(self.stream.readline())
        if "failure" in message:
            raise TrainerFailed(message["failure"])
        return message

    def ready(self):
        return self.receive()["ready"]

    def train(self, steps, parent=None, *, total=100, seed=7, average=False, **params):
        self.ready()
        start = parent.end_step if parent else 0
        output, averaged = (Path(tempfile.mkdtemp(dir=self.folder)) for _ in range(2))
        numbers = {
            "id": 1,
            "start_step": start,
            "end_step": start + steps,
            "total_steps": total,
            "seed": seed,
        }
        segment = {name: str(number) for name, number in numbers.items()} | {
            "params": {name: {"number": value} for name, value in params.items()},
            "checkpoint": parent.folder if parent else "",
            "continues": parent is not None and parent is self.last,
            "output": output,
            "averaged_output": averaged if average else "",
        }
        self.send(assignment={"segments": [segment], "max_eval_batch_size": 0})
        series = {}
        while "metrics" in (message := self.receive()):
            for chunk in message["metrics"]["series"]:
                values = series.setdefault(chunk["name"], [])
                assert chunk["first_step"] == start + len(values) + 1
                values += chunk["values"]
        finish = message["finish"]
        scores = {candidate["name"]: candidate["metrics"] for candidate in finish["candidates"]}
        self.last = Result(start + steps, output, averaged, series, scores, finish["execution"])
        return self.last

    def close(self):
        self.stream.close()
        self.process.wait(TIMEOUT_SECONDS)
