"""Real daemons in network namespaces, killed at random. LINEAL_KILLS sets how often."""

import collections
import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil

from tests.end_to_end.trials import histories, job
from tests.support.lineal_cli import wait_for
from tests.support.namespaces import run_apart

NODES = 3
FORWARDING = Path("/proc/sys/net/ipv4/ip_forward")
BULK = '(segment.output / "bulk").write_bytes(random.Random(str(state)).randbytes(2 << 20))'


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


class Node:
    """A machine with an address and a disk of its own. It reaches the others through ours."""

    def __init__(self, lineal, number):
        self.lineal = lineal
        self.disk = lineal.folder / f"node-{number}"
        holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        wait_for(lambda: psutil.Process(holder.pid).name() == "sleep")
        self.enter = ["nsenter", "--net", "--target", str(holder.pid)]
        inside = " ".join(self.enter)
        shell(f"""
            ip link add n{number} type veth peer name eth0 netns {holder.pid}
            ip address add 10.9.{number}.1/24 dev n{number}
            ip link set n{number} up
            {inside} ip address add 10.9.{number}.2/24 dev eth0
            {inside} ip link set eth0 up
            {inside} ip route add default via 10.9.{number}.1""")
        self.start()

    def start(self):
        options = "--token-file", self.lineal.home / "worker.join", "--work-dir", self.disk
        self.worker = self.lineal.start("worker", "--slots", 1, *options, prefix=self.enter)

    def trials(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.worker.pid).children(recursive=True)
            return [child for child in children if child.name().startswith("python")]
        return []


class Cluster:
    def __init__(self, lineal):
        self.lineal = lineal
        self.random = random.Random(0)
        self.kills = collections.Counter()
        shell("ip address add 10.9.0.1/32 dev lo")
        self.start_scheduler()
        self.nodes = [Node(lineal, number + 1) for number in range(NODES)]

    def start_scheduler(self):
        options = "--listen", "10.9.0.1:7070", "--lease-timeout", 3, "--no-dashboard"
        self.scheduler = self.lineal.start_scheduler(*options)

    def kill_one(self):
        victim = self.random.choice(["scheduler", "worker", "worker and disk", "trial", "trial"])
        node = self.random.choice(self.nodes)
        if victim == "scheduler":
            self.scheduler.kill()
            self.scheduler.wait()
            self.start_scheduler()
        elif victim == "trial":
            try:
                os.kill(node.trials()[0].pid, signal.SIGKILL)
            except (IndexError, ProcessLookupError):
                return
        else:
            assert node.worker.poll() is None, node.worker.log.read_text()
            node.worker.kill()
            node.worker.wait()
            if victim == "worker and disk":
                shutil.rmtree(node.disk, ignore_errors=True)
            node.start()
        self.kills[victim] += 1

    def submit(self, name):
        sizes = {"population": 6, "steps": 60, "max_retries": 100}
        self.lineal("submit", job(self.lineal, "", "time.sleep(0.005)", BULK, name=name, **sizes))

    def outcome(self, name):
        self.lineal("watch", name)
        folder = self.lineal.folder / "best" / name
        best = self.lineal.table("best", name, "--output", folder)
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        return best, files, histories(self.lineal, name), self.lineal("decisions", name).stdout


def storm(lineal, kills):
    cluster = Cluster(lineal)
    FORWARDING.write_text("1")
    cluster.submit("calm")
    expected = cluster.outcome("calm")
    studies = 0
    while cluster.kills.total() < kills:
        studies += 1
        name = f"storm-{studies}"
        # Every other study has its workers cut off from each other, with packets dropped silently.
        FORWARDING.write_text("01"[studies % 2 == 0])
        cluster.submit(name)
        while cluster.kills.total() < kills and lineal.status(name)["state"] == "running":
            time.sleep(cluster.random.uniform(0, 0.6))
            cluster.kill_one()
        assert cluster.outcome(name) == expected
    logs = "".join(path.read_text() for path in lineal.folder.glob("*.log"))
    assert "Cannot fetch from the worker" in logs
    retrained = logs.count("is trained again")
    print(f"{dict(cluster.kills)} in {studies} studies; {retrained} segments were trained again")


def test_kills_and_a_partition_change_nothing(tmp_path):
    kills = int(os.environ.get("LINEAL_KILLS", "12"))
    run_apart(storm, tmp_path, kills, timeout=240 + 5 * kills)
