"""Dependencies run one way. Each folder may include itself and what is listed for it."""

import ast
import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAY_INCLUDE = {
    "common": [],
    "storage": ["common"],
    "scheduler/policy": ["common"],
    "scheduler/core": ["common", "storage", "scheduler/policy"],
    "scheduler/server": ["common", "storage", "scheduler/policy", "scheduler/core"],
    "scheduler/dashboard": ["common", "storage"],
    "worker/agent": ["common", "storage"],
    "worker/trainer": [],
    "client/export": ["common"],
    "client/cli": [
        *("common", "storage", "worker/agent", "client/export"),
        *("scheduler/policy", "scheduler/server", "scheduler/dashboard"),
    ],
}
GRPC = r"grpc(pp)?/|.*\.grpc\.pb\.h"
TORCH = r"torch/|ATen/|c10/"
THREADS = r"(thread|future|condition_variable)$"
CLOCKS = r"absl/time/clock\.h|chrono$"
# What a folder may not reach, even through other headers.
NEVER = dict.fromkeys(MAY_INCLUDE, TORCH) | {
    "scheduler/policy": "|".join([TORCH, GRPC, THREADS, CLOCKS, "sqlite3", "filesystem$"]),
    "scheduler/core": "|".join([TORCH, GRPC, THREADS, CLOCKS]),
    "worker/trainer": "|".join([GRPC, "google/protobuf/", "absl/"]),
}
INCLUDES = {
    str(path.relative_to(ROOT)): re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.M)
    for top in {folder.split("/")[0] for folder in MAY_INCLUDE}
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cc") and "node_modules" not in path.parts
}


def folder_of(source):
    """Fails for a source in a folder that has no rule."""
    [folder] = [folder for folder in MAY_INCLUDE if source.startswith(f"{folder}/")]
    return folder


def reached(source):
    found, left = set(), [source]
    while left:
        new = set(INCLUDES.get(left.pop(), ())) - found
        found |= new
        left += new
    return found


def test_folders_include_only_what_lies_below_them():
    graphlib.TopologicalSorter(MAY_INCLUDE).prepare()  # The rules have no cycle.
    edges = [(source, each) for source in INCLUDES for each in INCLUDES[source]]
    ours = [(source, each) for source, each in edges if each in INCLUDES or ".." in each]
    assert len(ours) > 300
    assert not [
        (source, each)
        for source, each in ours
        if folder_of(each) not in (folder_of(source), *MAY_INCLUDE[folder_of(source)])
    ]


def test_libraries_stay_in_their_folders():
    assert not [
        (source, each)
        for source in INCLUDES
        for each in reached(source)
        if re.match(NEVER[folder_of(source)], each)
    ]


def test_trials_side_of_the_python_package_imports_only_the_standard_library():
    package = ROOT / "client/python/lineal"
    own = {path.stem for path in package.glob("_*.py")} - {"_wandb"}
    allowed = {"lineal", *(f"lineal.{name}" for name in own)}
    for name in own - {"__init__"}:
        for node in ast.walk(ast.parse((package / f"{name}.py").read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert module in allowed or module.split(".")[0] in sys.stdlib_module_names, name
