"""Writes VERSION.tar.gz beside this file: a data folder, and what the commands tell of it.

    ./dev exec python -m tests.data_folders.write

Run it for each release. The file of a released version must never change. It works in namespaces
of its own, with another host name and in /srv, so that the folder says nothing of this machine.
"""

import json
import re
import signal
import socket
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

from tests.data_folders.contents import read_tables, read_texts
from tests.support.lineal_cli import Lineal, wait_for

HERE = Path(__file__).parent
PLACE = Path("/srv")
LEFT_OUT = re.compile(r"(^|-)token$|\.join$|\.pem$|^(address|lock|work)$")
SPACE = {
    "learning_rate": {"loguniform": [1e-3, 1e-1]},
    "warmup_steps": {"int": [0, 30]},
    "kind": {"choice": ["plain", "=größer"]},
    "shape": {"constant": [2, {"bias": True}]},
}


def run_studies(lineal):
    def job(name, **spec):
        usual = {"population": 2, "steps": 40, "perturbation_interval": 10, "keep_checkpoints": 1}
        script = (HERE / "trial.py").read_text()
        return lineal.job(script, name=name, **usual | {"space": SPACE} | spec), "--no-dashboard"

    lineal("run", *job("extended", population=3))
    lineal("extend", "extended", "--steps", 60)
    lineal("run", *job("extended", population=3), "--continue")
    lineal("run", *job("funnel", algorithm="funnel"))
    lineal("replay", "funnel", "--no-dashboard")
    lineal.refused("run", *job("failed", space={"kind": "broken"}, population=1, max_retries=0))
    for name in "paused", "cancelled":
        run = lineal.start("run", *job(name), "--slots", 1, env={"HOLD": "1"})
        wait_for(lambda name=name: "step 20" in lineal("logs", name, check=False).stdout)
        wait_for(lambda name=name: 25 in [trial["step"] for trial in lineal.table("trials", name)])
        run.send_signal(signal.SIGINT)
        run.wait()
    lineal("cancel", "cancelled")


def write(host):
    socket.sethostname("example")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", PLACE], check=True)
    with closing(Lineal(PLACE)) as lineal:
        run_studies(lineal)
        expected = {"tables": read_tables(lineal), "texts": read_texts(lineal)}
        version = lineal("--version").stdout.strip()
    (PLACE / "expected.json").write_text(json.dumps(expected))

    kept = [path for path in lineal.home.iterdir() if not LEFT_OUT.search(path.name)]
    kept.append(PLACE / "expected.json")
    private = [path.read_text().strip() for path in lineal.home.glob("*token")]
    private += ["PRIVATE KEY", str(HERE.parents[1]), sys.prefix, f"{Path.home()}/"]
    private += [host] * (len(host) > 4)  # A shorter one turns up by chance.
    for file in filter(Path.is_file, (each for path in kept for each in [path, *path.rglob("*")])):
        assert not any(text.encode() in file.read_bytes() for text in private), file

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(HERE / f"{version}.tar.gz", "w:gz") as archive:
        for path in sorted(kept):
            archive.add(path, path.relative_to(PLACE), filter=anonymous)
    print(f"Wrote {archive.name}")


if sys.argv[1:]:
    write(host=sys.argv[1])
else:
    inside = "unshare", "--map-root-user", "--mount", "--uts", sys.executable, "-m", __spec__.name
    sys.exit(subprocess.run([*inside, socket.gethostname()]).returncode)
