"""Runs every formatter's check, linter and type checker. Its argument is the build folder."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ["CONDA_PREFIX"]).parent


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout, done.stderr, sep="", flush=True)
    return done.returncode == 0


def fingerprint(entry, salt):
    """Covers a file's flags and every header of ours that it includes, wherever the tree is."""
    words = shlex.split(entry["command"])
    del words[words.index("-o") : words.index("-o") + 2]
    rule = subprocess.check_output([*words, "-MM"], cwd=entry["directory"], text=True)
    digest = hashlib.sha256(salt + " ".join(words).replace(str(ROOT), "").encode())
    for path in shlex.split(rule.replace("\\\n", ""))[1:]:
        digest.update(Path(entry["directory"], path).read_bytes())
    return digest.hexdigest()


def system_includes():
    """The folders that the compiler searches by itself, without its own built-in headers."""
    told = subprocess.run(["g++", "-E", "-v", "-xc++", "/dev/null"], capture_output=True, text=True)
    listed = told.stderr.split("<...> search starts here:")[1].split("End of search list")[0]
    folders = [folder.strip() for folder in listed.strip().splitlines()]
    builtin = re.compile(r"/gcc/.*/include(-fixed)?$")
    return [f"-isystem{folder}" for folder in folders if not builtin.search(folder)]


def tidy(build):
    """clang-tidy takes minutes, so the files that have passed are remembered."""
    passed = CACHE / "tidy"
    passed.mkdir(exist_ok=True)
    packages = sorted(path.name for path in Path(os.environ["CONDA_PREFIX"]).glob("conda-meta/*"))
    inputs = [ROOT / ".clang-tidy", *sorted(ROOT.glob("proto/**/*.proto"))]
    salt = b"".join(path.read_bytes() for path in inputs)
    salt += " ".join(name for name in packages if name.startswith(("clang", "lib"))).encode()

    flags = "-Wno-everything", "-nostdlibinc", *system_includes()
    options = "--quiet", f"--header-filter=^{ROOT}/", *(f"--extra-arg={flag}" for flag in flags)

    def check(entry):
        mark = passed / fingerprint(entry, salt)
        if mark.exists() or run("clang-tidy", "-p", build, *options, entry["file"]):
            mark.touch()
        return mark.exists()

    entries = json.loads((build / "compile_commands.json").read_text())
    ours = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, ours)))


def web():
    npm = "npm", "--prefix", "scheduler/dashboard/web"
    return run(*npm, "ci", "--ignore-scripts", "--no-audit") and run(*npm, "run", "lint")


def main(build):
    listed = "git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cc", "*.h"
    sources = subprocess.check_output(listed, cwd=ROOT, text=True).splitlines()
    checks = {
        "clang-format": lambda: run("clang-format", "--dry-run", "--Werror", *sources),
        "buf": lambda: run("buf", "format", "--diff", "--exit-code", "proto"),
        "ruff format": lambda: run("ruff", "format", "--check"),
        "ruff": lambda: run("ruff", "check"),
        "mypy": lambda: run("mypy", "--cache-dir", CACHE / "mypy"),
        "tsc, ESLint and Prettier": web,
        "clang-tidy": lambda: tidy(build),
    }
    failed = []
    for name, check in checks.items():
        print(name, flush=True)
        if not check():
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main(Path(sys.argv[1]).resolve())
