"""Installs the peer and the data, into the user's cache folder."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lineal" / "bench"
SYSTEM_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@functools.cache
def newest(name, extras="", on_top=False):
    """The Python of an environment with a peer's newest release."""
    python = CACHE / name / "bin" / "python"
    if not python.exists():
        venv.create(CACHE / name, system_site_packages=on_top, symlinks=True, with_pip=True)
    pip = [python, "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--upgrade", name + extras], check=True)
    shown = subprocess.run([*pip, "show", name], check=True, capture_output=True, text=True)
    print(*shown.stdout.splitlines()[:2], file=sys.stderr)
    return python


def ray_python():
    """On top of this environment's PyTorch."""
    return newest("ray", "[tune]", on_top=True)


def debian_data(package, installed):
    """The folder of a Debian package that would lie at `installed`. It need not be installed."""
    unpacked = CACHE / installed.name
    if unpacked.is_dir():
        return unpacked
    if not shutil.which("apt-get"):
        sys.exit(f"Put the files of Debian's {package} into {unpacked}")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        fetch = f"apt-get download {package} && dpkg --extract *.deb ."
        subprocess.run(fetch, shell=True, cwd=scratch, check=True, stdout=sys.stderr)
        (scratch / installed.relative_to("/")).rename(unpacked)
    return unpacked


def fashion_mnist():
    return debian_data("dataset-fashion-mnist", SYSTEM_FASHION_MNIST)
