"""The cache of finished studies. A result holds until the code that made it changes."""

import ast
import functools
import hashlib
import json
import re
from pathlib import Path

from tests.benchmarks import installs
from tests.benchmarks.quality import tasks

HERE = Path(__file__).parent
POLICIES = HERE.parents[2] / "scheduler" / "policy"
SOURCES = {"funnel": "funnel.cc", "asha": "halving.cc", "random": "algorithms.cc"}
FOLDER = installs.CACHE / "quality" / "results"


@functools.cache
def fingerprint(task_name, method):
    """Comments and layout do not count."""
    task = tasks.ALL[task_name]
    modules = ["data", "meter", "models", task.module]
    parts = [task.arguments, task.steps, task.space()]
    if method in tasks.PEERS:
        modules += ["rounds", tasks.PEERS[method]]
    else:
        modules += ["in_lineal"]
        policy = (POLICIES / SOURCES[method.removesuffix("-fixed")]).read_text()
        parts += [re.sub(r"//.*|\s", "", policy)]
    parts += [ast.dump(ast.parse((HERE / f"{module}.py").read_text())) for module in modules]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def path(study):
    name = f"{study.method}-{study.runs}-{fingerprint(study.task, study.method)}"
    return FOLDER / study.task / name / f"{study.seed}.json"


def missing(studies):
    return [study for study in studies if not path(study).exists()]


def read(study):
    return json.loads(path(study).read_text())


def write(study, result):
    new = path(study).with_suffix(".new")
    new.parent.mkdir(parents=True, exist_ok=True)
    new.write_text(json.dumps(result))
    new.rename(path(study))
