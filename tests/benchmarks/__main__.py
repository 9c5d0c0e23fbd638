"""Times Lineal beside its peers, and prints the ratios of their best runs."""

import argparse
import os
import tempfile
from pathlib import Path

from tests.benchmarks import (
    adapters,
    client,
    cluster,
    dashboard,
    exchange,
    idle,
    interfaces,
    mlp,
    trainer,
)
from tests.benchmarks.report import describe
from tests.benchmarks.runs import Scratch

BENCHMARKS = {
    "start": idle.idle(20, population=2, steps=1, interval=1),
    "steps": idle.idle(30, population=2, steps=3000, interval=500),
    "churn": idle.idle(15, population=8, steps=10, interval=1),
    "big": idle.big(),
    "memory": idle.memory(),
    "mlp": mlp.mlp(),
    "gpt": adapters.gpt(),
    "huggingface": adapters.huggingface(),
    "frame": client.frame(),
    "interfaces": interfaces.interfaces(),
    "fleet": cluster.fleet(),
    "ingest": cluster.ingest(),
    "scaling": cluster.scaling(),
    "transfer": exchange.transfer(),
    "exploits": exchange.exploits(),
    "dashboard": dashboard.opening(),
    "watching": dashboard.watching(),
    **trainer.benchmarks(),
}


def measure(benchmark, sides, repeat):
    """The sides take turns, so that a slow spell of the machine falls on all of them."""
    runs = {side: [] for side in benchmark.sides if side in sides}
    for _ in range(repeat):
        for side in runs:
            # Ray's sockets lie in here, and a socket's path holds only 107 bytes.
            with tempfile.TemporaryDirectory(prefix="") as path:
                os.sync()
                runs[side].append(benchmark.sides[side](Scratch(Path(path))))
    return {side: sorted(found, key=lambda run: run.seconds) for side, found in runs.items()}


def main():
    sides = sorted({side for benchmark in BENCHMARKS.values() for side in benchmark.sides})
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(BENCHMARKS))
    parser.add_argument("--side", action="append", choices=sides, help="default: all")
    parser.add_argument("--repeat", type=int, help="runs of each side; default: mostly 3")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    if arguments.repeat is not None and arguments.repeat < 1:
        parser.error("--repeat must be at least 1")

    for name in arguments.names or BENCHMARKS:
        benchmark = BENCHMARKS[name]
        print(name, flush=True)
        runs = measure(benchmark, arguments.side or sides, arguments.repeat or benchmark.repeat)
        lines = [line for side in runs for line in describe(side, runs[side])]
        if len(runs) == len(benchmark.sides):
            lines += benchmark.judge(runs)
        print(*(f"  {line}" for line in lines), sep="\n", flush=True)


main()
