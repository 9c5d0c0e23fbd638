"""Writes the wheel and the conda package. Its arguments are a built tree and the output folder.

Both take what they say of their libraries from the conda environment that built them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import tomllib

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = Path(sys.prefix)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
COMPILED_IN = "cli11", "cpp-httplib", "eigen", "nlohmann_json"

Package = dict[str, Any]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


@cache
def installed() -> list[Package]:
    return [json.loads(path.read_text()) for path in ENVIRONMENT.glob("conda-meta/*.json")]


def glibc() -> str:
    """The oldest C library that the compiler's output runs on."""
    return str(next(each["version"] for each in installed() if each["name"].startswith("sysroot")))


def owners(libraries: Iterable[str]) -> list[Package]:
    paths = {f"lib/{name}" for name in libraries}
    return [package for package in installed() if not paths.isdisjoint(package["files"])]


def info(package: Package) -> Path:
    return Path(package["extracted_package_dir"], "info")


def pins(package: Package) -> list[str]:
    """The versions that a program which was linked to this one can use."""
    exports = info(package) / "run_exports.json"
    told = json.loads(exports.read_text()).get("weak") if exports.exists() else None
    # rattler-build reads "NAME =*=BUILD" only in this other spelling.
    pinned = [pin.replace("=*=", "* ") for pin in told or []]
    return pinned or [f"{package['name']} >={package['version']}"]


def build_wheel(scratch: Path, output: Path) -> None:
    python = sys.executable, "-m"
    run(*python, "pip", "wheel", "--no-build-isolation", "--no-deps", "-w", scratch, ROOT)
    run(*python, "wheel", "unpack", "--dest", scratch / "files", *scratch.glob("*.whl"))
    [files] = (scratch / "files").iterdir()
    [metadata] = files.glob("*.dist-info")
    bundled = owners(path.name for path in files.glob("*.data/data/lib/lineal/*"))
    for package in bundled + [each for each in installed() if each["name"] in COMPILED_IN]:
        notices = metadata / "licenses" / package["name"]
        notices.mkdir()
        (notices / "NOTICE").write_text("{name} {version}: {license}\n".format(**package))
        if (texts := info(package) / "licenses").exists():
            shutil.copytree(texts, notices, dirs_exist_ok=True)
    tags = metadata / "WHEEL"
    tags.write_text(tags.read_text().replace("-linux_", f"-manylinux_{glibc().replace('.', '_')}_"))
    run(*python, "wheel", "pack", "--dest-dir", output, files)


def build_conda_package(build: Path, scratch: Path, output: Path) -> None:
    programs = [build / "bin" / name for name in ("lineal", "lineal-trainer")]
    linked = owners(run("patchelf", "--print-needed", *programs).split())
    python = "{}.{}".format(*sys.version_info)
    recipe = {
        "package": {"name": "lineal", "version": run(programs[0], "--version").strip()},
        "build": {
            "script": {
                "env": {"BUILT": str(build), "TOOLS": str(ENVIRONMENT)},
                "content": [
                    'cmake --install "$BUILT" --prefix "$PREFIX" --strip',
                    # Lineal::trainer then names the LibTorch of the user's environment.
                    'sed -i "s|$TOOLS|$PREFIX|g" "$PREFIX"/lib/cmake/Lineal/*',
                ],
            },
            "python": {"version_independent": True},
            # The libraries are not in the host environment, where it would look for them.
            "dynamic_linking": {"missing_dso_allowlist": ["*"]},
        },
        "requirements": {
            "host": [f"python {python}.*"],
            "ignore_run_exports": {"from_package": ["python"]},
            "run": [
                f"__glibc >={glibc()}",
                f"python {PROJECT['requires-python']}",
                *sorted({pin for package in linked for pin in pins(package)}),
                *(
                    re.sub("(?=>)", " ", need)
                    for need in PROJECT["optional-dependencies"]["client"]
                ),
            ],
        },
        "about": {
            "summary": PROJECT["description"],
            "license": PROJECT["license"],
            "license_file": "LICENSE",
        },
    }
    shutil.copy(ROOT / "LICENSE", scratch)
    (scratch / "recipe.yaml").write_text(json.dumps(recipe))
    options = "--quiet", "--no-include-recipe", "--channel=conda-forge", "--package-format=conda:9"
    run("rattler-build", "build", *options, "--recipe", scratch, "--output-dir", scratch / "out")
    # With its index the folder is a channel, from which an installer also gets the dependencies.
    for index in scratch.glob("out/*/repodata.json"):
        shutil.copytree(index.parent, output / "conda" / index.parent.name)


def main(build: Path, output: Path) -> None:
    # As in ./dev's own build, so that the compiler's cache serves the wheel's.
    os.environ |= {"CXX": str(ENVIRONMENT / "bin/g++"), "CC": str(ENVIRONMENT / "bin/gcc")}
    os.environ |= {"CMAKE_PREFIX_PATH": str(ENVIRONMENT), "CMAKE_CXX_COMPILER_LAUNCHER": "ccache"}
    os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = str(len(os.sched_getaffinity(0)))
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    with tempfile.TemporaryDirectory() as wheel, tempfile.TemporaryDirectory() as conda:
        build_wheel(Path(wheel), output)
        build_conda_package(build, Path(conda), output)
    for package in (*output.glob("*.whl"), *output.glob("conda/*/*.conda")):
        print(f"{package} ({package.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
