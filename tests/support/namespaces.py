"""Runs a function as root of new user, mount and network namespaces, which takes no privilege."""

import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE = [
    "unshare",
    "--map-root-user",
    "--mount",
    "--net",
    "--pid",
    "--kill-child",
    "--mount-proc",
]
CALL = """
import contextlib, importlib, pathlib, subprocess
from tests.support.lineal_cli import Lineal

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with contextlib.closing(Lineal(pathlib.Path({folder!r}))) as lineal:
    getattr(importlib.import_module({module!r}), {name!r})(lineal, *{arguments!r})
"""


def run_apart(function, folder, *arguments, timeout=240):
    """Calls `function(Lineal(folder), *arguments)` there. Whatever it starts ends with it."""
    if subprocess.run([*UNSHARE, "ip", "link", "add", "type", "veth"]).returncode != 0:
        pytest.skip("this user cannot make namespaces")
    names = {"module": function.__module__, "name": function.__name__}
    code = CALL.format(folder=str(folder), arguments=arguments, **names)
    command = [*UNSHARE, sys.executable, "-c", code]
    subprocess.run(command, cwd=Path(__file__).parents[2], timeout=timeout, check=True)
