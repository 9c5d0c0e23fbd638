"""Writes each target's first inputs to FOLDER/TARGET, and the schemas' words to FOLDER/words."""

import gzip
import io
import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
from google.protobuf.json_format import ParseDict

from lineal.v1.folder_pb2 import Manifest
from lineal.v1.metrics_pb2 import Series
from lineal.v1.spec_pb2 import StudySpec

ROOT = Path(__file__).parents[2]
JOB = {
    "name": "a",
    "command": "b",
    "metric": "c",
    "mode": "min",
    "algorithm": "pbt",
    "epochs": 2.5,
    "perturbation_interval": 0.5,
    "pbt": {"quantile": 0.25, "factors": [0.5, 2]},
    "stop": {"wall_time": "1h", "plateau": 1},
    "resources": {"gpus": 0.5, "labels": {"a": "b"}},
    "space": {
        "learning_rate": {"loguniform": [1e-4, 0.1]},
        "a": {"int": [0, 90], "step": 10},
        "b": {"choice": [1, "x", [2], {"y": None}]},
        "c": {"grid": [0.5, 1.5]},
        "d": {"uniform": [-1, 1], "step": 0.25},
    },
}
SERIES = [
    {"name": "a", "first_step": 11, "values": [1, "NaN", 3]},
    {"name": "a", "first_step": 14, "values": ["-Infinity", 0.5]},
    {"name": "a", "steps": [90, 12], "values": [7, 8]},
    {"name": "a", "steps": [20], "histograms": [{"edges": [0, 1], "counts": [5]}]},
]
FILES = [{"path": "a/b", "size_bytes": 3, "hash": "00"}, {"path": "c/"}, {"path": "d.."}]
WORDS = ["**", "**/", "<<", "&a", "*a", "1e308", "-1e308", "1e-320", "9223372036854775807"]


def message(kind, fields):
    return ParseDict(fields, kind()).SerializeToString()


def metrics(parts):
    """The bytes of a Metrics, whose field 2 holds the series."""
    encoded = [message(Series, part) for part in parts]
    return b"".join(b"\x12" + bytes([len(part)]) + part for part in encoded)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def seeds():
    jobs = [path.read_bytes() for path in ROOT.glob("examples/**/*.yaml")]
    tokens = npy(np.arange(9, dtype="<i2"))
    idx = struct.pack(">4B2i", 0, 0, 8, 2, 2, 3) + bytes(6)
    finish = {"segment": 1, "candidates": [{"name": "raw", "metrics": {"a": 1}}]}
    return {
        "job_file": [*jobs, json.dumps(JOB), "x-a: &a {mode: min}\n<<: *a\ncommand: [a, b]"],
        "job_message": [message(StudySpec, JOB)],
        "join_token": ["secret@host:1#pin=LS0tLS0K", "s@[::1]:70#ca=LS0tLS0", "s@127.0.0.1:1"],
        "ignore_rules": [
            "a/" * 40 + "\n" + "**/a/" * 20 + "b",
            "a/b/c/d/e/f/g/h.log\n# x\n*.log\n!/a/**/h.[a-z]*\nb/\n**/c/**\\ \r\n",
        ],
        "series": [metrics(SERIES[:count]) for count in (2, 3, 4)],
        "trial_line": [
            json.dumps({"metrics": {"segment": "1", "series": SERIES}}),
            json.dumps({"finish": finish}),
            json.dumps({"failure": {"kind": "KIND_ERROR", "message": "é"}}),
        ],
        "trial_output": ["a hunter2\r\n10%\r20%\rfirst\nsecond é \x1b[0m"],
        "manifest": [message(Manifest, {"files": FILES})],
        "array": [npy(np.ones((2, 3), "<f4")), tokens, idx, gzip.compress(idx)],
        "corpus": ["Some plain text.", tokens],
        "csv": [
            'a,b,y\n1,"x ""q""",0\n,z,1\r\n',
            "\ufeffa;y\n1,5;cat\n2,5;dog\n",
            "a\ty\n1e3\t2\n",
        ],
        "safetensors": [safetensors.numpy.save({"w": np.ones((2, 2), "f4")}, {"step": "1"})],
    }


def main(folder):
    for target, inputs in seeds().items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(inputs):
            data = data.encode() if isinstance(data, str) else data
            (folder / target / f"seed-{index}").write_bytes(data)
    schemas = "".join(path.read_text() for path in ROOT.glob("proto/lineal/**/*.proto"))
    words = sorted({*re.findall(r"(\w+) = \d+;", schemas), *WORDS})
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))


main(Path(sys.argv[1]))
