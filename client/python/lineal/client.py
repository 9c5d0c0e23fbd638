"""Submits, steers and reads studies, from a script or a notebook."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from lineal._client import frames
from lineal._client.errors import LinealError, NoSchedulerError, NotFoundError, StudyFailedError
from lineal._client.progress import Progress
from lineal._client.records import Best, Study
from lineal._client.scheduler import Scheduler
from lineal.v1 import study_service_pb2 as api

__all__ = [
    "Best",
    "Client",
    "LinealError",
    "NoSchedulerError",
    "NotFoundError",
    "Study",
    "StudyFailedError",
]

PathLike = str | os.PathLike[str]
Job = Mapping[str, Any] | PathLike
TrialId = int | Literal["best"]

# How long a scheduler may be away, as for a restart, before `wait` gives up.
_RESTART_PATIENCE_SECONDS = 60
_RECONNECT_SECONDS = 0.05


class Client:
    """Talks to the scheduler of a data folder, or to the one at `address`.

    It holds no connection, and queries also work while no scheduler runs. Wherever a study is
    asked for, give its name or a `Study`. A refused request raises `LinealError`.

    Args:
        home: The data folder. Default: $LINEAL_HOME, or "lineal" in the user's data folder.
        address: HOST:PORT of a scheduler on loopback, or in place of a join token's.
        token: Its token, or a join token, which also names a scheduler on another machine.
            Default: that in $LINEAL_TOKEN_FILE, $LINEAL_TOKEN, or the data folder's.
    """

    def __init__(
        self, home: PathLike | None = None, *, address: str | None = None, token: str | None = None
    ) -> None:
        self._scheduler = Scheduler(Path(home).expanduser() if home else None, address, token)

    def __repr__(self) -> str:
        return f"<lineal.Client of {self._scheduler.address or self._scheduler.home}>"

    def submit(self, job: Job, *, folder: PathLike | None = None, in_place: bool = False) -> Study:
        """Sends a job to a running scheduler, with a snapshot of its folder.

        Args:
            job: The path of a job file, or the same keys as a dict.
            folder: The job's folder. Default: the file's, or the current one for a dict.
            in_place: Runs the trials in that folder, not in a snapshot.
        """
        arguments, text = _job_arguments(job, folder, in_place)
        [row] = json.loads(
            self._scheduler.execute("submit", "--format=json", *arguments, text=text)
        )
        return self.status(row["study"])

    def run(
        self,
        job: Job,
        *,
        folder: PathLike | None = None,
        in_place: bool = False,
        slots: int | None = None,
        restart: bool = False,
        progress: bool = True,
    ) -> Study:
        """Runs a job on this machine to its end, as `lineal run` does. It needs no daemon.

        An interrupt pauses the study, and the same call resumes it. See `submit` and `wait`.

        Args:
            slots: Trials at once. Default: as many as fit.
            restart: Deletes a study of the same name first.
        """
        arguments, text = _job_arguments(job, folder, in_place)
        return self._train_here("run", arguments, text, slots, restart, progress)

    def replay(
        self,
        study: Study | str,
        *,
        seed: int | None = None,
        name: str | None = None,
        submit: bool = False,
        restart: bool = False,
        progress: bool = True,
    ) -> Study:
        """Trains the best checkpoint's schedule again on this machine, as a study of one trial.

        Args:
            seed: Default: the winner's, which gives the same weights.
            name: Of the new study. Default: STUDY-replay, or STUDY-replay-SEED.
            submit: Leaves the training to the scheduler's workers, and returns at once.
            restart: Deletes an earlier replay of that name first.
        """
        name = name or f"{_name(study)}-replay" + ("" if seed is None else f"-{seed}")
        arguments = [f"--name={name}", *[f"--seed={seed}"] * (seed is not None), "--", _name(study)]
        if not submit:
            return self._train_here("replay", arguments, "", None, restart, progress)
        self._scheduler.execute("replay", "--submit", *["--restart"] * restart, *arguments)
        return self.status(name)

    def wait(
        self, study: Study | str, *, timeout: float | None = None, progress: bool = True
    ) -> Study:
        """Returns the study once it has finished. It outlasts a restart of the scheduler.

        Args:
            timeout: Seconds until it raises `TimeoutError`. The study goes on.
            progress: Shows a progress bar.

        Raises:
            StudyFailedError: The study failed or was cancelled.
        """
        return self._watch(
            _name(study), timeout, progress, lambda away: away < _RESTART_PATIENCE_SECONDS
        )

    def status(self, study: Study | str) -> Study:
        return Study.of(self._scheduler.call("GetStudy", api.GetStudyRequest(study=_name(study))))

    def studies(self) -> pd.DataFrame:
        """A row per study, in the order of their creation."""
        pages = self._pages("ListStudies", api.ListStudiesRequest())
        return frames.studies([Study.of(study) for page in pages for study in page.studies])

    def trials(self, study: Study | str) -> pd.DataFrame:
        """A row per trial: `trial`, `state`, `step`, `score` and its hyperparameters."""
        pages = self._pages("ListTrials", api.ListTrialsRequest(study=_name(study)))
        return frames.trials([trial for page in pages for trial in page.trials])

    def history(
        self,
        study: Study | str,
        trial: TrialId = "best",
        *,
        lineage: bool = False,
        metrics: Sequence[str] = (),
        first_step: int = 0,
        last_step: int = 0,
        max_points: int = 0,
    ) -> pd.DataFrame:
        """A row per step: `step`, `trial`, the hyperparameters and the metrics.

        A metric is NaN at a step without a point. A histogram is a pair (counts, edges).

        Args:
            trial: With "best", the history ends at the best checkpoint.
            lineage: Follows the weights through the trials that they came from.
            metrics: Names, which may end in "*". Default: all but the histograms.
            first_step, last_step: Inclusive bounds; 0 is none.
            max_points: Thins each metric to this many points, keeping its extremes.
        """
        stream = self._read_history(
            study,
            trial,
            lineage=lineage,
            metrics=[metrics] if isinstance(metrics, str) else metrics,
            first_step=first_step,
            last_step=last_step,
            max_points=max_points,
        )
        return frames.history(stream, thinned=max_points > 0)

    def schedule(self, study: Study | str, trial: TrialId = "best") -> pd.DataFrame:
        """The hyperparameters along a lineage: a row for each range of steps with its own."""
        return frames.schedule(self._read_history(study, trial, lineage=True, segments_only=True))

    def segments(
        self, study: Study | str, trial: TrialId = "best", *, lineage: bool = False
    ) -> pd.DataFrame:
        """A row per segment: its steps, scores, precision, batch sizes, reason and values."""
        stream = self._read_history(study, trial, lineage=lineage, segments_only=True)
        return frames.segments(stream)

    def decisions(self, study: Study | str, trial: int | None = None) -> pd.DataFrame:
        """A row for each thing that the search did with a trial, with ranks, donor and reason."""
        request = api.ReadDecisionsRequest(study=_name(study), trial=trial)
        return frames.decisions(list(self._scheduler.stream("ReadDecisions", request)))

    def logs(self, study: Study | str, trial: int | None = None) -> str:
        """What a trial printed. Without `trial`, what all did, each line after its trial's id."""
        request = api.ReadLogsRequest(study=_name(study), trial=trial)
        return "".join(
            f"[{entry.trial}] {line}\n" if trial is None else f"{line}\n"
            for entry in self._scheduler.stream("ReadLogs", request)
            for line in entry.text.removesuffix("\n").split("\n")
        )

    def best(
        self,
        study: Study | str,
        output: PathLike | None = None,
        *,
        rank: int = 0,
        force: bool = False,
    ) -> Best:
        """The best checkpoint ever scored.

        Args:
            output: A folder to write its files to, once all of them are verified.
            rank: 1 for the runner-up that the job's `keep_checkpoints` kept, and so on.
            force: Overwrites other files of the same names in `output`.
        """
        name = _name(study)
        if output is not None:
            options = [f"--output={_path(output)}", f"--rank={rank}", *["--force"] * force]
            # The row comes with the files, so it is theirs even while the study runs.
            [row] = json.loads(
                self._scheduler.execute("best", "--format=json", *options, "--", name)
            )
            trial, step, score, candidate = map(row.pop, ("trial", "step", "score", "candidate"))
            params = {"candidate" if key == "param.candidate" else key: row[key] for key in row}
            return Best(trial, step, float(score), candidate, params)
        found = self._scheduler.call("GetStudy", api.GetStudyRequest(study=name))
        ranked = [found.best, *found.next_best] if found.HasField("best") else []
        if not 0 <= rank < len(ranked):
            raise LinealError(
                f"{name} has {len(ranked)} ranked checkpoints, so none of rank {rank}."
            )
        return Best.of(ranked[rank])

    def pause(self, study: Study | str, *, now: bool = False) -> Study:
        """Starts no more segments. With `now`, the running ones are dropped too."""
        self._steer("pause", api.PauseStudyRequest(study=_name(study), now=now))
        return self.status(study)

    def resume(self, study: Study | str) -> Study:
        """Continues a study that is paused, has failed, or was ended by a stop rule."""
        self._steer("resume", api.ResumeStudyRequest(study=_name(study)))
        return self.status(study)

    def extend(
        self, study: Study | str, *, steps: int | None = None, epochs: float | None = None
    ) -> Study:
        """Gives the runs a new, greater length. Where no scheduler runs, `run` then trains it."""
        if (steps is None) == (epochs is None):
            raise TypeError("give either `steps` or `epochs`, whichever the study counts")
        request = api.ExtendStudyRequest(study=_name(study), steps=steps, epochs=epochs)
        self._steer("extend", request)
        return self.status(study)

    def cancel(self, study: Study | str) -> Study:
        """Ends a study for good. Its histories and its best checkpoint stay."""
        self._steer("cancel", api.CancelStudyRequest(study=_name(study)))
        return self.status(study)

    def delete(self, study: Study | str, *, force: bool = False) -> None:
        """Removes a study and all that it stored. A running one needs `force`."""
        self._steer("delete", api.DeleteStudyRequest(study=_name(study), force=force))

    def _train_here(
        self,
        command: str,
        arguments: list[str],
        text: str,
        slots: int | None,
        restart: bool,
        progress: bool,
    ) -> Study:
        if self._scheduler.address:
            raise LinealError(
                f"{command}() trains in a data folder; for another scheduler, submit instead"
            )
        options = ["--restart"] * restart + [f"--slots={slots}"] * (slots is not None)
        with (
            self._scheduler.training(command, *options, *arguments, text=text) as (name, process),
            suppress(NoSchedulerError),
        ):
            self._watch(name, None, progress, lambda _: process.poll() is None)
        return self.status(name)

    def _steer(self, command: str, request: Any) -> None:
        if self._scheduler.is_running():
            self._scheduler.call(f"{command.title()}Study", request)
            return
        self.status(request.study)  # Raises NotFoundError, which the program's text cannot.
        # The program starts a scheduler for the moment.
        flags = [
            f"--{field.name}" if value is True else f"--{field.name}={value}"
            for field, value in request.ListFields()
            if field.name != "study"
        ]
        self._scheduler.execute(command, *flags, "--", request.study)

    def _pages(self, method: str, request: Any) -> Iterator[Any]:
        while True:
            yield (page := self._scheduler.call(method, request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _read_history(self, study: Study | str, trial: TrialId, **fields: Any) -> Iterator[Any]:
        if isinstance(trial, str) and trial != "best":
            raise LinealError(f'A trial is a number or "best", not {trial!r}.')
        fields |= {"best": True} if trial == "best" else {"trial": trial}
        request = api.ReadHistoryRequest(study=_name(study), **fields)
        return self._scheduler.stream("ReadHistory", request)

    def _watch(
        self, name: str, timeout: float | None, shown: bool, retries: Callable[[float], bool]
    ) -> Study:
        """`retries` is asked with the seconds for which the scheduler has been away."""
        start = time.monotonic()
        seen = -float("inf")
        with closing(Progress(name, shown)) as progress:
            while True:
                left = None if timeout is None else start + timeout - time.monotonic()
                reached = False
                try:
                    for study in self._updates(name, left):
                        reached = True
                        progress.show(study)
                    break
                except NoSchedulerError:
                    seen = time.monotonic() if reached else seen
                    if not retries(time.monotonic() - seen):
                        raise
                    time.sleep(_RECONNECT_SECONDS)
                except TimeoutError:
                    raise TimeoutError(f"{name} has not ended after {timeout} seconds") from None
        if study.state != "finished":
            ended = f"failed. {study.reason}" if study.state == "failed" else "was cancelled."
            raise StudyFailedError(f"{name} {ended}")
        return study

    def _updates(self, name: str, timeout: float | None) -> Iterator[Study]:
        """The study as it changes, the last time when it has ended."""
        if self._scheduler.is_running():
            request = api.WatchStudyRequest(study=name)
            yield from map(Study.of, self._scheduler.stream("WatchStudy", request, timeout))
        elif (study := self.status(name)).has_ended:
            yield study
        elif timeout is not None and timeout <= 0:
            raise TimeoutError
        else:
            raise NoSchedulerError(study.reason)


def _name(study: Study | str) -> str:
    return study.name if isinstance(study, Study) else study


def _path(path: PathLike) -> str:
    return os.path.expanduser(path)


def _job_arguments(job: Job, folder: PathLike | None, in_place: bool) -> tuple[list[str], str]:
    """The arguments and the input for `lineal`, which alone parses jobs and takes snapshots."""
    options = ["--in-place"] * in_place + ([f"--job-dir={_path(folder)}"] if folder else [])
    if isinstance(job, Mapping):
        return [*options, "-"], json.dumps(job, default=_plain, ensure_ascii=False)
    return [*options, "--", _path(job)], ""


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a job holds only text, numbers, lists and dicts, not {value!r:.200}")
