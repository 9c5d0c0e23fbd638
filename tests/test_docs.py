"""The manual says what the product does: its links lead somewhere, and its examples run."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.lineal_cli import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def blocks(page, language):
    return [text for kind, text in FENCED.findall(PAGES[ROOT / page]) if kind == language]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", PAGES[page]), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def syntax(lineal):
    """Each command's options."""
    commands = [word for word in lineal("complete", "").stdout.split() if word[0] != "-"]
    return {name: set(lineal("complete", name, "--").stdout.split()) for name in commands}


@pytest.fixture
def follow(lineal):
    """Runs a block of the manual in a folder named demo, which has the examples."""
    folder = lineal.folder / "demo"
    shutil.copytree(ROOT / "examples", folder / "examples")
    for job in folder.glob("examples/*/job.yaml"):  # Small searches keep the test short.
        job.write_text(re.sub(r"population: \d+", "population: 2", job.read_text()))

    def run(text, program=("bash", "-euo", "pipefail")):
        text = text.replace("./dev run ", "lineal run ").replace("./dev exec ", "")
        options = {"cwd": folder, "env": lineal.env, "text": True, "timeout": TIMEOUT_SECONDS}
        return subprocess.check_output([*program, "-c", text], **options)

    run.folder = folder
    return run


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCED.sub("", text)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
        assert (
            page.name == "README.md" or f"({page.relative_to(ROOT)})" in PAGES[ROOT / "README.md"]
        )


def test_commands_in_the_manual_exist(lineal):
    options = syntax(lineal)
    dev = re.findall(r"^  (\w[\w-]*)", subprocess.check_output([ROOT / "dev"], text=True), re.M)
    for page, text in PAGES.items():
        code = "\n".join([*blocks(page, "sh"), *re.findall(r"`([^`]+)`", FENCED.sub("", text))])
        code = re.sub(r"(-n|activate) lineal", "", code.replace("\\\n", ""))
        for command, rest in re.findall(r"(?<![\w/.:=-])lineal ([a-z]+)([^\n|#;&]*)", code):
            assert command in options, (page.name, command)
            assert set(re.findall(r" (--[\w-]+)", rest)) <= options[command], (page.name, rest)
        assert set(re.findall(r"\./dev ([a-z-]+)", code)) <= set(dev), page.name


def test_manual_has_every_command_option_and_key(lineal):
    manual = "".join(PAGES.values())
    options = syntax(lineal)
    assert not [name for name in options if f"`{name}" not in PAGES[ROOT / "docs/cli.md"]]
    missing = set().union(*options.values()) - set(re.findall(r"--[\w-]+", manual))
    assert not missing
    schema = json.loads(lineal("schema").stdout)["properties"]
    keys = {*schema, *(key for value in schema.values() for key in value.get("properties", ()))}
    missing = keys - set(re.findall(r"\w+", manual))
    assert not missing


def test_jobs_in_the_manual_are_accepted(lineal):
    lineal.start_scheduler("--no-dashboard")
    validator = jsonschema.Draft7Validator(json.loads(lineal("schema").stdout))
    texts = [text for page in PAGES for text in blocks(page, "yaml") if "apiVersion" not in text]
    assert len(texts) > 8
    for number, text in enumerate(texts):
        job = {"metric": "loss", "mode": "min"} | yaml.safe_load(text) | {"name": f"job-{number}"}
        validator.validate(job)
        if "trainer" not in job:  # Its files would have to exist.
            length = {} if re.search(r"\b(steps|epochs):", text) else {"steps": 1000}
            lineal("submit", lineal.job(**{"command": "true", "algorithm": None} | length | job))


def test_readme_leads_from_an_empty_folder_to_a_model(follow):
    assert "Best: val_loss" in follow("lineal run examples/digits.yaml")
    follow(blocks("README.md", "sh")[1])
    slope = json.loads((follow.folder / "model/model.json").read_text())["slope"]
    assert slope == pytest.approx(3, abs=0.1)


def test_export_page(lineal, follow):
    follow("lineal init && lineal run job.yaml")
    # tests/export has the slow W&B client.
    follow(re.sub(r".*--wandb.*", "", blocks("docs/export.md", "sh")[0]))
    steps = sum(trial["step"] for trial in lineal.table("trials", "demo"))
    assert (follow.folder / "demo.csv").read_text().count("\n") == steps + 1
    assert any(follow.folder.glob("runs/demo/best/events.*"))


def test_api_page(lineal, follow):
    follow("lineal init")
    lineal.start_scheduler("--no-dashboard")
    lineal.start("worker")
    printed = follow(blocks("docs/api.md", "sh")[0].replace("/abs/path", str(follow.folder)))
    assert "STATE_FINISHED" in printed
    assert '"name": "loss"' in printed


def test_client_page(lineal, follow):
    lineal.start_scheduler("--no-dashboard")
    lineal.start("worker")
    script = "".join(blocks("docs/client.md", "python"))
    follow(script.replace('"epochs": 8', '"epochs": 2, "population": 1'), [sys.executable])
    assert [study["state"] for study in lineal.table("list")] == ["finished"] * 2
    assert (follow.folder / "best/model.pt").exists()


@pytest.mark.parametrize(
    ("page", "result"),
    [("huggingface", "model.safetensors"), ("lightning", "model.ckpt"), ("fastai", "model.pth")],
)
def test_guide_of_a_framework(lineal, follow, page, result):
    follow(blocks(f"docs/{page}.md", "sh")[0].strip() + " --slots 1")
    [study] = lineal.table("list")
    assert study["score"] < 0.5
    follow(f"lineal best {study['study']} --output best")
    assert (follow.folder / "best" / result).exists()
