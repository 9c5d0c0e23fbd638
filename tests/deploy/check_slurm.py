"""A study under a real Slurm, whose jobs are cancelled and requeued on the way."""

import os
import subprocess

import pytest

from tests.deploy.support import (
    DEPLOY,
    HOLD_AT_STEP_25,
    assert_as_if_undisturbed,
    run,
    start,
    workers,
)
from tests.end_to_end import trials
from tests.support.lineal_cli import wait_for

# A requeued job waits for cred_expire seconds.
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=lineal
SlurmUser=root
AuthInfo=socket={0}/munge.socket,cred_expire=5
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
GresTypes=gpu
SlurmdParameters=config_overrides
NodeName=lineal CPUs=32 RealMemory=131072 Gres=gpu:2
PartitionName=all Nodes=lineal Default=YES
"""


@pytest.fixture
def slurm(lineal, monkeypatch):
    """One node, which claims enough for the scripts' defaults. Its two GPUs are stand-ins."""
    folder = lineal.folder
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
    (folder / "munge.key").write_bytes(os.urandom(64))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("TMPDIR", str(folder))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    start(lineal, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
    wait_for((folder / "munge.socket").exists)
    start(lineal, "slurmctld", "-D")
    start(lineal, "slurmd", "-D")
    wait_for(lambda: subprocess.getoutput("sinfo -h -o %T") == "idle", "the node")
    yield
    run("scancel", "--user=root")
    wait_for(lambda: not run("squeue", "-h"), "the jobs to end")


def sbatch(lineal, script, *arguments, options=()):
    command = "sbatch", "--parsable", *options, DEPLOY / "slurm" / script, *arguments
    return run(*command, cwd=lineal.folder).strip()


@pytest.mark.usefixtures("slurm")
def test_a_study_outlasts_its_jobs(lineal):
    data = lineal.folder / "shared"
    array = sbatch(lineal, "worker.sbatch", data / "worker.join", options=["--array=1-2"])
    scheduler = sbatch(lineal, "scheduler.sbatch", data)
    lineal.env["LINEAL_TOKEN_FILE"] = str(data / "submit.join")
    wait_for(lambda: len(workers(lineal)) == 2, "two workers")
    first_workers = workers(lineal)

    # With no retries, the history changes if Slurm's signals are taken for the trial's fault.
    spec = {"max_retries": 0, "resources": {"gpus": 0.5, "memory_gb": 16}}
    gpus = "note('gpus', os.environ['CUDA_VISIBLE_DEVICES'])"
    lineal("submit", trials.job(lineal, start=gpus, step=HOLD_AT_STEP_25, **spec))
    wait_for(lambda: len(trials.notes(lineal, "held")) == 4)
    assert sorted(trials.notes(lineal, "gpus")) == ["0", "0", "1", "1"]

    run("scancel", f"{array}_1")
    wait_for(lambda: len(workers(lineal)) == 1, "the cancelled worker to leave")
    assert lineal.status("study")["state"] == "running"

    # As before a time limit. The scheduler comes back on another port, and the worker finds it.
    token = (data / "worker.join").read_text()
    run("scancel", "--batch", "--signal=USR1", scheduler)
    wait_for(lambda: (data / "worker.join").read_text() != token, "the new scheduler")
    wait_for(lambda: workers(lineal) & first_workers, "the worker to come back")

    run("scancel", "--batch", "--signal=USR1", f"{array}_2")
    trials.release(lineal)
    wait_for(lambda: workers(lineal) - first_workers, "the requeued worker")
    assert run("squeue", "-h", "-o", "%i", "-n", "lineal-worker").split() == [f"{array}_2"]
    assert_as_if_undisturbed(lineal)

    seen = run("ps", "-eo", "args") + run("scontrol", "show", "jobs")
    seen += "".join(log.read_text() for log in lineal.folder.glob("slurm-*.out"))
    for name in "token", "worker-token", "read-token":
        assert (data / name).read_text() not in seen
