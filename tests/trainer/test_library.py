"""A user's own model, built outside the tree against the installed library."""

import shutil
import subprocess
from pathlib import Path

from tests.trainer.scripted_worker import DIGITS


def test_example_builds_on_the_installed_library_and_gets_the_whole_loop(lineal, trainer, tmp_path):
    programs = Path(shutil.which("lineal-trainer")).parent
    folders = programs, programs.parent / "cuda", programs.parent
    build = next(path for path in folders if (path / "CMakeCache.txt").exists())
    prefix = tmp_path / "prefix"
    source = shutil.copytree(DIGITS.parents[1] / "cpp_model", tmp_path / "spirals")
    for arguments in (
        ["--install", build, "--component", "library", "--prefix", prefix],
        ["-S", source, "-B", source / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["--build", source / "build"],
    ):
        subprocess.run(["cmake", *arguments], check=True)

    command = [source / "build" / "spirals"]
    params = {"dropout": 0.2, "width": 16}
    whole = trainer(command=command, diagnostics=2).train(4, **params)
    assert whole.layers["grad_norm/middle"].keys() == {2, 4}
    other = trainer(command=command)
    half = other.train(2, **params)
    other.train(1, width=8)
    assert other.train(2, half, **params).files() == whole.files()

    lineal("run", source / "job.yaml")
    assert lineal.table("best", "spirals")[0]["score"] < 0.1
