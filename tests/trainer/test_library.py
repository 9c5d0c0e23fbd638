"""A user's own model, built outside the tree as docs/cpp-models.md says."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def snippet(language):
    page = (ROOT / "docs" / "cpp-models.md").read_text()
    (text,) = re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    return text


def test_documented_models_build_on_the_installed_library_and_get_the_whole_loop(
    lineal, trainer, tmp_path
):
    home = tmp_path / "home"
    source = home / "examples" / "cpp_model"
    shutil.copytree(ROOT / "examples" / "cpp_model", source, ignore=shutil.ignore_patterns("build"))
    programs = Path(shutil.which("lineal-trainer")).parent
    folders = programs, programs.parent / "cuda", programs.parent
    (home / "build").symlink_to(
        next(each for each in folders if (each / "CMakeCache.txt").exists())
    )
    (source / "line.cc").write_text(snippet("cpp"))
    with (source / "CMakeLists.txt").open("a") as targets:
        targets.write("add_executable(line line.cc)\ntarget_link_libraries(line Lineal::trainer)\n")

    *commands, run = snippet("sh").splitlines()
    cached = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": home}
    env = os.environ | cached | {"HOME": home}
    for command in commands:
        subprocess.run(
            command.removeprefix("./dev exec "), shell=True, cwd=home, env=env, check=True
        )
    lineal("run", home / run.removeprefix("./dev run "))
    assert lineal.table("best", "spirals")[0]["score"] < 0.1

    line = trainer(command=[source / "build" / "line"]).train(100, learning_rate=0.1)
    assert line.series["loss"][0] > 1 > 100 * line.scores["raw"]["val_loss"]

    command = [source / "build" / "spirals"]
    params = {"dropout": 0.2, "width": 16}
    whole = trainer(command=command, diagnostics=2).train(4, **params)
    assert whole.layers["grad_norm/middle"].keys() == {2, 4}
    other = trainer(command=command)
    half = other.train(2, **params)
    other.train(1, width=8)
    assert other.train(2, half, **params).files() == whole.files()
    checkpointed = trainer(command=command, params={"checkpointing": 1}).train(4, **params)
    assert checkpointed.files() == whole.files()
