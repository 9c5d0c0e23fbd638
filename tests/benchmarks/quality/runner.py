"""Runs studies on one core. Its argument is a folder with the plan, which other runners share."""

import json
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from tests.benchmarks.quality import results, tasks


def main(shared):
    plan = json.loads((shared / "plan.json").read_text())
    for index, fields in enumerate(plan["studies"]):
        if time.time() > plan["deadline"]:
            return
        try:
            (shared / f"{index}.taken").touch(exist_ok=False)
        except FileExistsError:
            continue
        study, start = tasks.Study(*fields), time.monotonic()
        method = import_module(f"{__package__}.{tasks.PEERS.get(study.method, 'in_lineal')}")
        with tempfile.TemporaryDirectory(dir=shared) as folder:
            results.write(study, method.search(study, Path(folder)))
        progress = f"{index + 1} of {len(plan['studies'])}"
        print(f"{progress}: {study}, {time.monotonic() - start:.1f} s", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
