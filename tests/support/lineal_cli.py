"""Drives the real `lineal` program in a data folder of its own."""

import json
import os
import subprocess
import time

TIMEOUT_SECONDS = 300


def wait_for(condition, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


class Lineal:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = {**os.environ, "LINEAL_HOME": str(self.home)}
        self.processes = []

    def __call__(self, *args, check=True, **options):
        """Runs a command to its end, and returns the CompletedProcess."""
        done = subprocess.run(
            ["lineal", *map(str, args)],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            **options,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def refused(self, *args):
        """Runs a command that must fail, and returns all that it printed."""
        done = self(*args, check=False)
        assert done.returncode > 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def table(self, *args):
        return json.loads(self(*args, "--format", "json").stdout)

    def status(self, study):
        return self.table("status", study)[0]

    def job(self, script=None, *, name="study", **spec):
        """Writes a job into a folder of its own, with `script` as train.py, and returns its path.

        A key whose value is None is left out.
        """
        folder = self.folder / "jobs" / name
        folder.mkdir(parents=True, exist_ok=True)
        defaults = {"name": name, "metric": "val_loss", "mode": "min", "algorithm": "pbt"}
        if script is not None:
            (folder / "train.py").write_text(script)
            defaults["command"] = "python train.py"
        path = folder / "job.json"
        spec = {key: value for key, value in (defaults | spec).items() if value is not None}
        path.write_text(json.dumps(spec, indent=1))
        return path

    def start(self, *args, env=None, prefix=()):
        """Starts a command in the background. Its output goes to the file `process.log`."""
        log = self.folder / f"{args[0]}-{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*prefix, "lineal", *map(str, args)],
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self.processes.append(process)
        return process

    def start_scheduler(self, *args):
        process = self.start("scheduler", *args)
        wait_for(lambda: "listening" in process.log.read_text(), "the scheduler")
        return process

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
