"""Snapshots of the job's folder, and secrets."""

import subprocess

from tests.end_to_end.trials import job, notes

LIST_FILES = 'note("files", sorted(str(p) for p in pathlib.Path().rglob("*") if p.is_file()))'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_snapshot_has_uncommitted_files_but_none_that_are_ignored_or_secret(lineal):
    path = job(lineal, start=LIST_FILES)
    subprocess.run(["git", "init", "--quiet", path.parent.parent], check=True)
    write(path.parent.parent, {".gitignore": "*.pt\n"})
    files = {".linealignore": "runs/\n!.env\n", "pkg/my module.py": "", "model.pt": ""}
    files |= {"runs/a": "", ".env": "KEY=1", "pkg/.env.local": "", "venv/pyvenv.cfg": ""}
    write(path.parent, files)
    (path.parent / "settings").symlink_to(".env")
    lineal("run", path)
    assert notes(lineal, "files")[0] == [
        ".linealignore",
        "job.json",
        "pkg/my module.py",
        "train.py",
    ]


def test_edits_after_submitting_do_not_change_the_study(lineal):
    lineal.start_scheduler()
    path = job(lineal, start='note("read", open("data.txt").read())')
    write(path.parent, {"data.txt": "as submitted"})
    lineal("submit", path)
    path.parent.rename(lineal.folder / "moved")
    lineal.start("worker", "--slots", 1, "--no-links")
    lineal("watch", "study")
    assert notes(lineal, "read") == ["as submitted"]


def test_snapshot_over_the_limit_names_the_big_files(lineal):
    path = job(lineal, start=LIST_FILES)
    with open(path.parent / "huge.bin", "wb") as file:
        file.truncate(300 << 20)
    assert "300 MiB  huge.bin" in lineal.refused("run", path)
    lineal("run", path, "--in-place")
    assert "huge.bin" in notes(lineal, "files")[0]


def test_missing_file_that_was_ignored_is_explained(lineal):
    path = job(lineal, start='open("data/train.csv")')
    write(path.parent, {".gitignore": "data/", "data/train.csv": ""})
    assert "data/ is ignored" in lineal.refused("run", path)


def test_secret_reaches_the_trial_but_is_masked_and_never_stored(lineal):
    secret = "hf_s3cr3t_v4lu3"
    start = """
        key = os.environ["HF_TOKEN"]
        note("seen", [key[::-1], "LINEAL_TOKEN" in os.environ])
        print("token is", key)
    """
    path = job(lineal, start=start, step="raise ValueError(key)", secrets=["HF_TOKEN"])
    assert "secret HF_TOKEN is not set" in lineal.refused("run", path)
    lineal.env |= {"HF_TOKEN": secret, "LINEAL_TOKEN": (lineal.home / "token").read_text()}
    assert "ValueError: ***" in lineal.refused("run", path)
    assert notes(lineal, "seen")[0] == [secret[::-1], False]
    assert "token is ***" in lineal("logs", "study").stdout
    stored = [file for file in lineal.home.rglob("*") if file.is_file()]
    assert stored
    assert not any(secret.encode() in file.read_bytes() for file in stored)
