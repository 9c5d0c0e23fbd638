"""A study of toy_trial.py, and its dashboard."""

import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from tests.support.lineal_cli import Lineal, wait_for

FORMULA = "=1+1"
MARKUP = "<b>bold</b>"


def toy_job(lineal, **spec):
    space = {
        "learning_rate": {"loguniform": [1e-3, 1e-1]},
        "weight_decay": {"uniform": [0, 0.1]},
        "warmup_steps": {"int": [0, 300]},
        "style": {"choice": [FORMULA, MARKUP]},
    }
    usual = {"population": 8, "steps": 1000, "perturbation_interval": 100, "seed": 1}
    script = Path(__file__).with_name("toy_trial.py").read_text()
    return lineal.job(script, **usual | {"name": "toy", "space": space} | spec)


def finished_toy(folder, **spec):
    lineal = Lineal(folder)
    lineal("run", toy_job(lineal, **spec), "--no-dashboard")
    return lineal


def held_toy(lineal, step, **spec):
    """Starts `lineal run` with one slot, and returns it once trial 0 waits at the step.

    Its method `release` lets the study go on.
    """
    hold = lineal.folder / "released"
    job = toy_job(lineal, env={"HOLD_FILE": str(hold), "HOLD_STEP": str(step)}, **spec)
    run = lineal.start("run", job, "--slots", 1, "--dashboard", "127.0.0.1:0")
    run.release = hold.touch
    run.site = Site(run)
    wait_for(lambda: any(trial["step"] == step for trial in lineal.table("trials", "toy")))
    return run


class Site:
    """The dashboard whose link a process has printed."""

    def __init__(self, process):
        self.process = process
        self.link = wait_for(lambda: re.search(r"Dashboard: (.+)\n", process.log.read_text()))[1]
        self.root = self.link.partition("/#")[0]
        self.token = self.link.partition("?token=")[2]
        self.port = urlsplit(self.root).port

    @classmethod
    def serve(cls, lineal, *arguments, listen="127.0.0.1:0"):
        return cls(lineal.start("dashboard", "--listen", listen, *arguments))

    def request(self, path, method="GET", tls=None, **headers):
        """Sends the token, unless `Authorization` is given. A header that is None is left out."""
        if tls:
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=tls)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        try:
            connection.request(method, path, headers={k: v for k, v in headers.items() if v})
            response = connection.getresponse()
            response.body = response.read()
        finally:
            connection.close()
        return response

    def ask(self, name, **query):
        response = self.request(f"/api/{name}?{urlencode(query)}")
        assert response.status == 200, response.body
        return json.loads(response.body)
