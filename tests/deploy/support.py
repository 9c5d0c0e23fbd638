"""What the checks of deploy/ share."""

import json
import subprocess
from pathlib import Path

from tests.end_to_end import trials
from tests.support.lineal_cli import Lineal

DEPLOY = Path(__file__).parents[2] / "deploy"
HOLD_AT_STEP_25 = "if step == 25: hold('held')"


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def start(lineal, *command, **options):
    """Starts any program, which ends with the test. Its output goes to `process.log`."""
    log = lineal.folder / f"{Path(command[0]).name}-{len(lineal.processes)}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, cwd=lineal.folder, **options
        )
    process.log = log
    lineal.processes.append(process)
    return process


def workers(lineal):
    """The names of the connected workers; none while the scheduler is away."""
    listed = lineal("workers", "--format", "json", check=False).stdout
    return {row["worker"] for row in json.loads(listed or "[]")}


def assert_as_if_undisturbed(lineal):
    """Waits for the study of trials.job, and compares it with one that `lineal run` trains."""
    lineal("watch", "study")
    (lineal.folder / "alone").mkdir()
    alone = Lineal(lineal.folder / "alone")
    alone("run", trials.job(alone), "--no-dashboard")
    assert trials.histories(lineal) == trials.histories(alone)
