"""Each limit of docs/limits.md, through the real programs."""

import re
import subprocess
import sys

import grpc
import pytest

from lineal.v1.study_service_pb2 import CreateStudyRequest
from lineal.v1.study_service_pb2_grpc import StudyServiceStub
from tests.end_to_end.trials import DEFAULTS, job


def space(**more):
    return {"space": DEFAULTS["space"] | more}


REFUSED_JOBS = {
    "job": ({"x-padding": "x" * 2**20}, "at most 1 MiB"),
    "name": ({"name": "x" * 101}, "up to 100 letters"),
    "population": ({"population": 100_001}, "population: must be from 1 to 100000"),
    "steps": ({"steps": 10**12 + 1}, "steps: must be from 1 to 1e+12"),
    "metric": ({"metric": "x" * 501}, "1 to 500 bytes"),
    "command": ({"command": "x" * 100_001}, "command: may be at most 100000 bytes"),
    "variable": ({"env": {"A": "x" * 100_001}}, "env.A: may be at most 100000 bytes"),
    "parameters": (space(**{f"p{i}": 1 for i in range(998)}), "more than 1000 hyperparameters"),
    "values": (space(text={"choice": ["a", '"' * 50_000]}), "may take at most 100000 bytes"),
    "all values": (space(text="x" * 9000) | {"population": 20_000}, "population: may be at most"),
    "kept": ({"keep_checkpoints": 1001}, "keep_checkpoints: must be from 0 to 1000"),
    "kept values": (
        space(text="x" * 9000) | {"keep_checkpoints": 500},
        "keep_checkpoints: may be at most",
    ),
}


@pytest.mark.parametrize(("spec", "words"), REFUSED_JOBS.values(), ids=REFUSED_JOBS)
def test_a_job_beyond_a_limit_is_refused(lineal, spec, words):
    assert words in lineal.refused("run", job(lineal, **spec))
    assert lineal.table("list") == []


def test_a_job_at_the_limits_of_its_texts_runs(lineal):
    spec = space(**{f"p{i}": i for i in range(996)}, text="x" * 40_000)
    spec |= {"name": "x" * 100, "metric": "m" * 500, "env": {"A": "x" * 100_000}}
    spec |= {"command": "python train.py #".ljust(100_000), "population": 2, "steps": 10}
    end = "result['m' * 500] = len(segment.params['text']) + len(os.environ['A'])"
    lineal("run", job(lineal, end=end, **spec), "--no-dashboard")
    assert lineal.table("best", spec["name"])[0]["score"] == 140_000


@pytest.mark.parametrize("key", ["command", "secrets", "space: {a: {choice"])
@pytest.mark.parametrize("copies", [3, 100_000])
def test_aliases_do_not_get_a_job_past_its_limit(lineal, key, copies):
    path = lineal.folder / "job.yaml"
    path.write_text(f"x-a: &a {'x' * 500_000}\n{key}: [{'*a,' * copies}]{'}' * key.count('{')}")
    assert re.search("too large|at most 1 MiB", lineal.refused("run", path))


def test_large_requests_are_refused_and_the_scheduler_goes_on(lineal):
    lineal.start_scheduler()
    token = [("authorization", f"Bearer {(lineal.home / 'token').read_text()}")]
    text = job(lineal).read_text()
    with grpc.insecure_channel((lineal.home / "address").read_text()) as channel:
        create = StudyServiceStub(channel).CreateStudy
        for request, words in [
            ({"job_text": "x" * (2**20 + 1)}, "at most 1 MiB"),
            ({"spec": {"env": {"A": "x" * 2**20}}}, "at most 1 MiB"),
            ({"job_text": text, "code": {"source_dir": "x" * 2**21}}, "at most 1 MiB"),
            ({"job_text": "x" * 2**26}, "larger than max"),
        ]:
            with pytest.raises(grpc.RpcError, match=words):
                create(CreateStudyRequest(**request), metadata=token)
        assert create(CreateStudyRequest(job_text=text), metadata=token).name == "study"


REFUSED_TRIALS = {
    "logged name": ("segment.log(step, **{'x' * 501: 1})", "1 to 500 bytes"),
    "final name": ("result['x' * 501] = 1", "1 to 500 bytes"),
    "logged names": (
        "segment.log(step, **{f'm{i}': 1 for i in range(100_000)})",
        "at most 100000 metrics",
    ),
    "final names": ("result |= {f'm{i}': 1 for i in range(100_001)}", "at most 100000 metrics"),
    "line": ("result['x' * (2**24 + 2**17)] = 1", "line over 16 MiB"),
    "files": (
        "for i in range(20_001): (segment.output / str(i)).touch()",
        "at most 20000 files",
    ),
}


@pytest.mark.parametrize(("end", "words"), REFUSED_TRIALS.values(), ids=REFUSED_TRIALS)
def test_a_trial_beyond_a_limit_fails_its_study(lineal, end, words):
    path = job(lineal, end=end, population=1, max_retries=0, algorithm="random")
    assert words in lineal.refused("run", path, "--no-dashboard")
    assert lineal.status("study")["state"] == "failed"


DENSE_LINE = """\
import json, os, socket
channel = socket.socket(socket.AF_UNIX)
channel.connect("\\0" + os.environ["LINEAL_SOCKET"][1:])
lines = channel.makefile()
lines.readline()
channel.sendall(b'{"ready":{}}\\n')
segment = json.loads(lines.readline())["assignment"]["segments"][0]["id"]
start = '{"metrics":{"segment":%s,"series":[{"name":"a","values":[' % segment
count = (2**24 - len(start) - 6) // 2
channel.sendall((start + "0," * count + "0]}]}}\\n").encode())
lines.readline()
"""


def test_the_densest_line_reaches_the_scheduler(lineal):
    path = lineal.job(DENSE_LINE, population=1, steps=10, algorithm="random")
    assert "outside the segment's steps" in lineal.refused("run", path, "--no-dashboard")
    assert lineal.status("study")["state"] == "failed"


UPGRADE = """\
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA user_version = 999")
db.close() if sys.argv[2] == "closed" else os._exit(0)
"""


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_every_command_leaves_a_newer_database_untouched(lineal, ending):
    path = job(lineal, population=2, steps=10)
    lineal("run", path, "--no-dashboard")
    subprocess.run([sys.executable, "-c", UPGRADE, lineal.home / "lineal.db", ending], check=True)

    def files():
        # The shared-memory index holds no data, and every reader writes to it.
        found = (path for path in lineal.home.rglob("*") if path.is_file())
        return {path: path.name.endswith("-shm") or path.read_bytes() for path in found}

    before = files()
    arguments = {
        **{name: [] for name in ("scheduler", "list", "workers", "dashboard")},
        **{name: [path] for name in ("run", "submit")},
        "backup": [lineal.folder / "backup"],
        "extend": ["study", "--steps", 20],
        "history": ["study", 0],
        "export": ["study", "--csv", "-"],
    }
    commands = re.findall(r"^  ([a-z]+) {2,}", lineal("--help").stdout, re.MULTILINE)
    assert set(commands) > set(arguments)
    without_database = {"worker", "rotate", "init", "check", "schema", "completion"}
    for command in sorted(set(commands) - without_database):
        said = lineal.refused(command, *arguments.get(command, ["study"]))
        assert "newer release" in said or "No scheduler is running" in said, command
        assert files() == before, command
