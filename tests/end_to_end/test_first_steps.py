"""What a new user meets first: help, completion, the starter job and its schema."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(lineal):
    (folder := lineal.folder / "my project").mkdir()
    return folder


def test_starter_job_passes_its_check_and_learns(lineal, project):
    lineal("init", cwd=project)
    assert "FAILED" not in lineal("check", "job.yaml", cwd=project).stdout
    # With every commented setting turned on, it is still a job.
    text = (project / "job.yaml").read_text()
    settings = r"^( *)# ( *(?:width|algorithm|seed|stop|baseline|values|keep):)"
    text, count = re.subn(settings, r"\1\2", text, flags=re.M)
    assert count == 7
    (project / "job.yaml").write_text(text.replace("steps: 100}", "steps: 100, width: 128}"))
    lineal("run", "job.yaml", "--no-dashboard", cwd=project)
    assert lineal.table("best", "my-project")[0]["score"] < 1.5  # The noise is 1.


def test_init_fits_the_users_script_and_overwrites_nothing(lineal, project):
    (project / "tune: #1.py").write_text(source := "from transformers import TrainingArguments\n")
    assert "lineal.huggingface.train(trainer)" in lineal("init", "tune: #1.py", cwd=project).stdout
    job = yaml.safe_load((project / "job.yaml").read_text())
    assert shlex.split(job["command"]) == ["python", "tune: #1.py"]
    assert job["metric"] == "eval_loss"

    (project / "train.py").write_text(source)
    assert "--force" in lineal("init", cwd=project, check=False).stderr
    assert "typo.py" in lineal("init", "typo.py", "--force", cwd=project, check=False).stderr
    lineal("init", "--force", cwd=project)
    assert (project / "train.py").read_text() == source


def test_schema_takes_the_examples_and_refuses_what_lineal_does(lineal, project):
    schema = json.loads(lineal("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    assert schema["properties"]["metric"]["description"] == "The metric that ranks trials."
    validator = jsonschema.Draft7Validator(schema)
    examples = list(ROOT.glob("examples/**/*.yaml"))
    assert len(examples) > 5
    for example in examples:
        validator.validate(yaml.safe_load(example.read_text()))

    good = {"name": "a", "command": ["true"], "metric": "m", "mode": "min", "x-any": [1]}
    validator.validate(good := good | {"epochs": {"choice": [2, 3]}, "space": {"w": 3}})
    for mistake in (
        {"populaton": 4},
        {"population": "many"},
        {"mode": "minimize"},
        {"space": {"w": [1, 2]}},
        {"space": {"w": {"unifrom": [0, 1]}}},
        {"resources": {"gpu": 1}},
    ):
        assert not validator.is_valid(good | mistake)
        (project / "job.json").write_text(json.dumps(good | mistake))
        assert f": {next(iter(mistake))}" in lineal.refused("check", project / "job.json")


def test_tilde_in_a_job_is_the_users_home(lineal, project):
    lineal.env["HOME"] = str(lineal.folder)
    lineal("init", cwd=project)
    with (project / "train.py").open("a") as script:
        script.write("import os; open(os.environ['DONE'], 'w')\n")
    command = ["python", "~/my project/train.py"]
    job = lineal.job(command=command, env={"DONE": "~/done"}, steps=2, population=1)
    lineal("run", job, "--no-dashboard")
    assert (lineal.folder / "done").exists()

    (project / "a b.csv").symlink_to(ROOT / "examples/data/digits.csv")
    job = lineal.job(name="b", trainer={"data": "~/my project/a b.csv"}, steps=2, population=1)
    lineal("run", job, "--no-dashboard")


def test_every_command_has_an_example_that_uses_its_own_options(lineal):
    commands = [word for word in lineal("complete", "").stdout.split() if word[0] != "-"]
    assert len(commands) > 20
    for command in commands:
        [example] = re.findall(r"Example: lineal (.*)", lineal(command, "--help").stdout)
        assert example.split()[0] == command
        options = lineal("complete", command, "--").stdout.split()
        assert set(re.findall(r"--[\w-]+", example)) <= set(options)


def test_version_is_the_changelogs_newest(lineal):
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert lineal("--version").stdout == f"{newest}\n"


def test_bash_completes_commands_options_choices_and_studies(lineal, project):
    lineal("init", cwd=project)
    lineal("run", "job.yaml", "--no-dashboard", cwd=project)
    for line, expected in {
        "hi": "history",
        "history ''": "my-project",
        "history --format csv --lineage my": "my-project",
        "history x best --format ''": "table csv json",
        "history x best --format = j": "json",
        "extend x --ep": "--epochs",
        "rotate w": "worker",
        "run ''": "",  # Left to the shell, which offers files.
    }.items():
        script = f"""eval "$(lineal completion bash)"; COMP_WORDS=(lineal {line})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _lineal lineal; echo "${{COMPREPLY[*]}}" """
        found = subprocess.check_output(["bash", "-c", script], env=lineal.env, text=True)
        assert found.strip() == expected, line
