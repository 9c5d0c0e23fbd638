"""Searches whose trials compute nothing, so that only the service is timed."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.benchmarks.report import Benchmark, Run, faster_or_near_floor, faster_than_ray, goal
from tests.benchmarks.runs import SLOTS, pbt_job, sampling
from tests.benchmarks.trials.idle_state import IdleState
from tests.support.lineal_cli import Lineal

BIG_BYTES = 256 << 20
BIG_TRIALS, BIG_ROUNDS = 4, 6
PEAK = "peak checkpoints on disk"


def idle_sides(population, steps, interval, size_bytes=8):
    space = {"learning_rate": {"loguniform": [1e-5, 1e-1]}}
    job = pbt_job(f"python idle_lineal.py {size_bytes}", population, steps, interval, space)

    def lineal(scratch):
        seconds = scratch.lineal(job)
        for trial in range(population):
            assert len(scratch.table("history", job["name"], trial)) == steps
        return Run(seconds)

    return {
        "lineal": lineal,
        "ray": lambda scratch: Run(scratch.ray("idle_ray.py", job, size_bytes)),
    }


def idle(factor, **sizes):
    return Benchmark(idle_sides(**sizes), lambda runs: [faster_than_ray(runs, factor)])


def counting_checkpoints(side):
    def run(scratch):
        with sampling(lambda: scratch.count_files("state.bin")) as counts:
            seconds = side(scratch).seconds
        return Run(seconds, {PEAK: max(counts)})

    return run


def write_and_sync(scratch):
    """Writes the bytes of `big` from as many threads as it has slots."""

    def write(slot, state):
        for save in range(slot, BIG_TRIALS * BIG_ROUNDS, SLOTS):
            folder = scratch.path / str(save)
            folder.mkdir()
            state.save(folder)
            with open(folder / "state.bin", "rb") as file:
                os.fsync(file.fileno())
                # The next write reuses these pages, which is faster than taking new ones.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    states = [IdleState(BIG_BYTES) for _ in range(SLOTS)]
    start = time.perf_counter()
    with ThreadPoolExecutor(SLOTS) as pool:
        list(pool.map(write, range(SLOTS), states))
    return Run(time.perf_counter() - start)


def big():
    def judge(runs):
        peak = max(run.figures[PEAK] for run in runs["lineal"])
        return [
            *faster_or_near_floor(runs, 2, "disk", 1.3),
            goal(peak <= 12, f"{peak} checkpoints on disk at most, goal 12"),
        ]

    sides = idle_sides(BIG_TRIALS, BIG_ROUNDS, interval=1, size_bytes=BIG_BYTES)
    sides = {name: counting_checkpoints(side) for name, side in sides.items()}
    return Benchmark(sides | {"disk": write_and_sync}, judge)


def memory():
    def lineal(scratch):
        cli = Lineal(scratch.path)
        start = time.perf_counter()
        try:
            scheduler = psutil.Process(cli.start_scheduler().pid)
            cli("list")
            seconds = time.perf_counter() - start
            time.sleep(2)
            return Run(seconds, {"resident MB": scheduler.memory_info().rss / 1e6})
        finally:
            cli.close()

    def judge(runs):
        size = max(run.figures["resident MB"] for run in runs["lineal"])
        return [goal(size < 50, f"the idle scheduler holds {size:.1f} MB, goal under 50")]

    return Benchmark({"lineal": lineal}, judge)
