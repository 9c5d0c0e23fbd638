"""The units pass systemd's verification, and their commands make a cluster."""

import configparser
import os
import shutil

from tests.deploy.support import DEPLOY, assert_as_if_undisturbed, run, start
from tests.end_to_end import trials
from tests.support.lineal_cli import wait_for

UNITS = [DEPLOY / f"systemd/lineal-{name}.service" for name in ("scheduler", "worker")]


def test_the_units_are_valid(tmp_path):
    install = "mount -t tmpfs tmpfs /opt && install -D /bin/true /opt/lineal/bin/lineal"
    verify = f'{install} && systemd-analyze verify --recursive-errors=no "$@" 2>&1'
    assert run("unshare", "--mount", "sh", "-c", verify, "sh", *UNITS) == ""
    (tmp_path / "etc").mkdir()
    run("systemd-sysusers", f"--root={tmp_path}", DEPLOY / "systemd/lineal.sysusers")
    users = [line.split(":")[0] for line in (tmp_path / "etc/passwd").read_text().splitlines()]
    assert users == [service(unit.read_text())["User"] for unit in UNITS]


def service(text):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser["Service"]


def start_unit(lineal, unit):
    text = unit.read_text().replace("%S", str(lineal.folder)).replace("%d", str(lineal.folder))
    settings = service(text.replace("/opt/lineal/bin/lineal", shutil.which("lineal")))
    variable, value = settings["Environment"].split("=")
    # The test's PATH stays, since it has Python.
    return start(lineal, *settings["ExecStart"].split(), env={variable: value} | os.environ)


def test_their_commands_train_a_study_and_stop_cleanly(lineal):
    scheduler = start_unit(lineal, UNITS[0])
    wait_for(lambda: "listening" in scheduler.log.read_text())
    shutil.copy(lineal.folder / "lineal/worker.join", lineal.folder)
    worker = start_unit(lineal, UNITS[1])
    lineal.env["LINEAL_TOKEN_FILE"] = str(lineal.folder / "lineal/submit.join")
    lineal("submit", trials.job(lineal))
    assert_as_if_undisturbed(lineal)
    for daemon in worker, scheduler:
        daemon.terminate()
        assert daemon.wait() == 0
