"""`lineal.Client`, against the real scheduler and with none running."""

import io
import math
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from lineal import Client
from lineal.client import LinealError, NoSchedulerError, NotFoundError, StudyFailedError
from tests.support.lineal_cli import Lineal, wait_for

SCRIPT = """
import math, os, time, lineal
for segment in lineal.segments():
    print("from step", segment.steps[0])
    while os.path.exists(os.environ["LINEAL_JOB_DIR"] + "/hold") and segment.steps[0] > 1:
        time.sleep(0.01)
    for step in segment.steps:
        segment.log(step, loss=step / 7, odd=[math.inf, math.nan, -0.0][step % 3], width=-1)
        if step % 4 == 0:
            segment.log(step, sparse=step)
    segment.log_histogram(step, "spread", [1, step], [0, 0.5, 1])
    score = segment.params["learning_rate"] / step
    (segment.output / "score").write_text(repr(score))
    segment.finish(val_loss=score)
"""
JOB = {
    "name": "study",
    "command": "python train.py",
    "metric": "val_loss",
    "mode": "min",
    "algorithm": "pbt",
    "population": np.int64(4),
    "steps": 40,
    "perturbation_interval": 10,
    "keep_checkpoints": 1,
    "space": {
        "learning_rate": {"loguniform": np.array([1e-5, 1e-1])},
        "width": {"choice": range(1, 4)},
        "candidate": {"choice": ('é😀 "a"', "1.5"), "mutable": False},
        "bias": True,
    },
}


def write_script(parent, source=SCRIPT):
    (folder := parent / "job").mkdir()
    (folder / "train.py").write_text(source)
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The command line of a data folder with one finished study and no daemon."""
    cli = Lineal(tmp_path_factory.mktemp("client"))
    Client(cli.home).run(JOB, folder=write_script(cli.folder), slots=2, progress=False)
    return cli


@pytest.fixture
def held(lineal):
    """A job's folder whose trials wait in their second segment, while it has the file `hold`."""
    folder = write_script(lineal.folder)
    (folder / "hold").touch()
    return folder


def assert_same(frame, cli, *command):
    text = io.StringIO(cli(*command, "--format", "csv").stdout)
    expected = pd.read_csv(text, float_precision="round_trip", dtype={"candidate": str})
    assert len(expected)
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False, check_exact=True)


def test_frames_equal_the_command_lines_tables(finished):
    client = Client(finished.home)
    assert_same(client.trials("study"), finished, "trials", "study")
    assert_same(client.history("study"), finished, "history", "study", "best")
    for trial in range(4):
        command = "history", "study", trial
        assert_same(client.history("study", trial), finished, *command)
        assert_same(client.history("study", trial, lineage=True), finished, *command, "--lineage")
        assert_same(client.schedule("study", trial), finished, "schedule", "study", trial)
    part = client.history("study", 1, metrics="lo*", first_step=8, last_step=33, max_points=6)
    options = "--metric", "lo*", "--from", 8, "--to", 33, "--max-points", 6
    assert_same(part, finished, "history", "study", 1, *options)


def test_columns_have_the_types_of_their_values(finished):
    history = Client(finished.home).history("study", 0)
    kinds = {name: history[name].dtype.kind for name in ("step", "width", "bias", "metric.width")}
    assert kinds == {"step": "i", "width": "i", "bias": "b", "metric.width": "f"}
    assert set(history["candidate"]) <= set(JOB["space"]["candidate"]["choice"])
    assert math.copysign(1, history["odd"][1]) == -1
    history.loc[0, "loss"] = 0  # The frame owns its memory.


def test_a_named_histogram_is_counts_and_edges(finished):
    spread = Client(finished.home).history("study", 0, metrics=["spread"]).set_index("step").spread
    assert spread.dropna().index.tolist() == [10, 20, 30, 40]
    assert [part.tolist() for part in spread[20]] == [[1, 20], [0, 0.5, 1]]


def test_segments_name_their_parents_and_scores(finished):
    client = Client(finished.home)
    segments = pd.concat(client.segments("study", trial) for trial in range(4))
    assert segments.last_step.tolist() == [10, 20, 30, 40] * 4
    assert (segments.score == segments.learning_rate / segments.last_step).all()
    assert (segments.parent_trial.isna() == (segments.first_step == 1)).all()
    assert (segments.parent_trial != segments.trial).any()


def test_decisions_name_ranks_donors_and_changes(finished):
    decisions = Client(finished.home).decisions("study")
    expected = pd.DataFrame(finished.table("decisions", "study"))
    assert [{n: list(pair) for n, pair in c.items()} for c in decisions.pop("changes")] == list(
        expected.pop("changes")
    )
    pd.testing.assert_frame_equal(decisions, expected.astype(decisions.dtypes), check_exact=True)
    assert decisions.donor.notna().tolist() == (decisions.action == "copy").tolist()
    assert set(Client(finished.home).decisions("study", 2).trial) == {2}


def test_a_study_is_extended_and_replayed(lineal):
    client, job = Client(lineal.home), lineal.job(SCRIPT, population=2, steps=20)
    study = client.run(job, progress=False)
    with pytest.raises(LinealError, match="counts steps"):
        client.extend(study, epochs=30)
    assert client.extend(study, steps=30).state == "running"
    best = client.run(job, progress=False).best
    assert best.step == 30

    replay = client.replay(study, progress=False)
    assert (replay.name, replay.best.score) == ("study-replay", best.score)
    lineal.start_scheduler()
    assert client.replay(study, seed=3, submit=True).name == "study-replay-3"
    assert client.extend(study, steps=40).planned_steps == 80


def test_best_gives_the_files_that_earned_the_score(finished, tmp_path):
    client = Client(finished.home)
    study = client.status("study")
    assert (study.state, study.trained_steps) == ("finished", 160)
    assert client.best(study, tmp_path) == client.best(study) == study.best
    assert float((tmp_path / "score").read_text()) == study.best.score

    with pytest.raises(LinealError, match="exists"):
        client.best(study, tmp_path, rank=1)
    second = client.best(study, tmp_path, rank=1, force=True)
    assert second == client.best(study, rank=1)
    assert float((tmp_path / "score").read_text()) == second.score > study.best.score
    with pytest.raises(LinealError, match="none of rank 2"):
        client.best(study, rank=2)


def test_logs_and_the_list_of_studies(finished, monkeypatch):
    monkeypatch.setenv("LINEAL_HOME", str(finished.home))
    client = Client()
    assert client.logs("study") == finished("logs", "study").stdout
    assert "from step 11\n" in client.logs("study", 0)
    [row] = client.studies().itertuples()
    assert (row.study, row.state, row.score) == ("study", "finished", client.best("study").score)


def test_mistakes_are_named(finished, monkeypatch):
    client = Client(finished.home)
    for call in client.status, client.wait, client.history, client.pause:
        with pytest.raises(NotFoundError, match="studdy"):
            call("studdy")
    with pytest.raises(NotFoundError, match='no metric "los"'):
        client.history("study", 0, metrics=["los"])
    with pytest.raises(LinealError, match='a number or "best"'):
        client.history("study", "worst")
    with pytest.raises(LinealError, match="populaton: unknown key"):
        client.run(JOB | {"populaton": 2})
    with pytest.raises(TypeError, match="a job holds only"):
        client.run(JOB | {"seed": object()})
    with pytest.raises(LinealError, match="No scheduler is running"):
        client.submit(JOB, folder=finished.folder / "job")
    with pytest.raises(LinealError, match="changed: steps"):
        client.run(JOB | {"steps": 50}, folder=finished.folder / "job")
    with pytest.raises(LinealError, match="on loopback"):
        Client(address="scheduler")
    monkeypatch.setenv("PATH", str(finished.folder))
    with pytest.raises(LinealError, match="not on the PATH"):
        client.studies()


def test_an_empty_data_folder_has_no_studies(lineal):
    studies = Client(lineal.home).studies()
    assert studies.empty
    assert {"study", "state", "score"} <= set(studies)


def test_run_shows_progress_and_returns_a_finished_study_again(lineal, capsys):
    client, job = Client(lineal.home), lineal.job(SCRIPT, population=2, steps=20)
    study = client.run(job)
    assert "40/40" in capsys.readouterr().err
    assert client.run(job, progress=False) == study
    assert client.run(job, restart=True, progress=False).created > study.created
    assert capsys.readouterr().err == ""


def test_a_failed_study_raises_with_its_cause(lineal):
    client, job = Client(lineal.home), lineal.job("1 / 0", population=1, steps=2, max_retries=0)
    with pytest.raises(StudyFailedError, match="ZeroDivisionError"):
        client.run(job)
    assert client.status("study").best is None


def test_an_interrupt_pauses_a_run_and_the_same_call_resumes_it(lineal):
    client, job = Client(lineal.home), lineal.job(SCRIPT, population=1, steps=20)
    (job.parent / "hold").touch()
    source = f"import lineal; lineal.Client().run({str(job)!r}, in_place=True)"
    with subprocess.Popen([sys.executable, "-c", source], env=lineal.env) as notebook:
        wait_for(lambda: client.studies().score.notna().any())
        notebook.send_signal(signal.SIGINT)
    assert client.status("study").state == "paused"
    with pytest.raises(NoSchedulerError, match="No scheduler is running"):
        client.wait("study")
    (job.parent / "hold").unlink()
    assert client.run(job, in_place=True).trained_steps == 20


def test_a_submitted_study_is_steered_and_waited_for_across_a_restart(lineal, held):
    scheduler = lineal.start_scheduler()
    client = Client(lineal.home)
    study = client.submit(JOB, folder=held)
    assert (study.state, study.spec["population"]) == ("running", 4)
    assert client.history(study, 0).empty
    with pytest.raises(TimeoutError, match="has not ended"):
        client.wait(study, timeout=0.05)
    assert client.pause(study).state == "paused"
    assert client.resume(study).state == "running"
    with pytest.raises(LinealError, match="running"):
        client.delete(study)

    lineal.start("worker", "--slots", 2)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.wait, study, timeout=60)
        wait_for(lambda: "from step 11" in client.logs(study))
        scheduler.kill()
        scheduler.wait()
        (held / "hold").unlink()
        lineal.start_scheduler()
        assert waiting.result().trained_steps == 160
    client.delete(study)
    assert client.studies().empty


def test_an_address_needs_its_token(lineal, held, tmp_path):
    lineal.start_scheduler()
    address, token = ((lineal.home / name).read_text().strip() for name in ("address", "token"))
    client = Client(tmp_path / "elsewhere", address=address, token=token)
    assert client.cancel(client.submit(JOB, folder=held)).state == "cancelled"
    with pytest.raises(StudyFailedError, match="was cancelled"):
        client.wait("study")
    with pytest.raises(LinealError, match="token is missing, wrong"):
        Client(address=address, token="guess").studies()
    with pytest.raises(LinealError, match="holds no token"):
        Client(tmp_path / "elsewhere", address=address).studies()


def test_a_killed_schedulers_port_is_left_alone_and_steering_still_works(lineal, held):
    scheduler = lineal.start_scheduler()
    client = Client(lineal.home)
    client.submit(JOB, folder=held)
    scheduler.kill()
    scheduler.wait()
    with socket.create_server(("127.0.0.1", 0)) as successor:
        (lineal.home / "address").write_text(f"127.0.0.1:{successor.getsockname()[1]}")
        assert client.status("study").state == "running"
        successor.setblocking(False)
        with pytest.raises(BlockingIOError):
            successor.accept()
    assert client.pause("study", now=True).state == "paused"
    client.delete("study", force=True)
    assert client.studies().empty
