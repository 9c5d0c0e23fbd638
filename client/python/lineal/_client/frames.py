"""Builds pandas frames, with the columns of the command line's tables."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lineal._client.records import Study, plain, plain_params, state_name
from lineal.v1.metrics_pb2 import Series
from lineal.v1.study_pb2 import Decision, Trial
from lineal.v1.study_service_pb2 import ReadHistoryResponse

Columns = dict[str, Any]


def studies(found: Sequence[Study]) -> pd.DataFrame:
    first = _fields(found, "state", "trained_steps", "planned_steps", "metric")
    scores = np.array([study.best.score if study.best else math.nan for study in found])
    last = _fields(found, "created")
    last["baseline_score"] = np.array([study.baseline_score for study in found], float)
    last |= _fields(found, "running_segments", "failed_attempts", "retrained_segments")
    last |= _fields(found, "unarchived_checkpoints", "reason", "notes")
    return pd.DataFrame({"study": [study.name for study in found], **first, "score": scores} | last)


def trials(found: Sequence[Trial]) -> pd.DataFrame:
    columns: Columns = {
        "trial": [trial.id for trial in found],
        "state": [state_name(trial) for trial in found],
        "step": [trial.step for trial in found],
        "score": [trial.score if trial.HasField("score") else math.nan for trial in found],
    }
    return pd.DataFrame(_joined(columns, "param.", _params(found)))


def decisions(found: Sequence[Decision]) -> pd.DataFrame:
    def known(values: Iterable[Any], places: list[Decision.Place], kind: str) -> Any:
        cells = [value if place.rank else None for value, place in zip(values, places, strict=True)]
        return pd.Series(cells, dtype=kind)

    own, donors = [each.place for each in found], [each.donor for each in found]
    actions = [Decision.Action.Name(each.action).removeprefix("ACTION_").lower() for each in found]
    return pd.DataFrame(
        {
            **_fields(found, "step", "trial"),
            "action": actions,
            **_fields(found, "reason"),
            "compared": known((each.compared for each in found), own, "Int64"),
            "rank": known((place.rank for place in own), own, "Int64"),
            "score": known((place.score for place in own), own, "float64"),
            "donor": known((place.trial for place in donors), donors, "Int64"),
            "donor_rank": known((place.rank for place in donors), donors, "Int64"),
            "donor_score": known((place.score for place in donors), donors, "float64"),
            "changes": [
                {c.name: (plain(c.old_value), plain(c.new_value)) for c in each.changes}
                for each in found
            ],
        }
    )


def segments(stream: Iterator[ReadHistoryResponse]) -> pd.DataFrame:
    _, *parts = stream
    found = [part.segment for part in parts]
    scores = [{each.name: each.score for each in segment.candidates} for segment in found]
    columns = _fields(parts, "first_step", "last_step") | _fields(found, "trial")
    columns["parent_trial"] = pd.array(
        [s.parent_trial if s.parent else None for s in found], "Int64"
    )
    columns["score"] = [score.get("raw", math.nan) for score in scores]
    columns["averaged_score"] = [score.get("averaged", math.nan) for score in scores]
    executions = [segment.execution for segment in found]
    columns |= _fields(executions, "precision", "micro_batch_size", "eval_batch_size")
    return pd.DataFrame(_joined(columns | _fields(found, "reason"), "param.", _params(found)))


def schedule(stream: Iterator[ReadHistoryResponse]) -> pd.DataFrame:
    """Joins neighbouring segments of one trial with the same values."""
    next(stream)
    parts: list[ReadHistoryResponse] = []
    for part in stream:
        last = parts[-1].segment if parts else None
        if last and (last.trial, last.params) == (part.segment.trial, part.segment.params):
            parts[-1].last_step = part.last_step
        else:
            parts.append(part)
    found = [part.segment for part in parts]
    columns = _fields(parts, "first_step", "last_step") | _fields(found, "trial")
    return pd.DataFrame(_joined(columns, "param.", _params(found)))


def history(stream: Iterator[ReadHistoryResponse], thinned: bool) -> pd.DataFrame:
    """A row per step, or, if the points are `thinned`, per step that has one."""
    header, *parts = stream
    all_series = [series for part in parts for series in part.series]
    first, last = (parts[0].first_step, parts[-1].last_step) if parts else (1, 0)
    if thinned:
        steps = np.unique(np.concatenate([np.empty(0, np.int64), *map(_steps, all_series)]))
    else:
        steps = np.arange(first, last + 1)
    metrics: Columns = {name: np.full(len(steps), math.nan) for name in header.metric_names}
    for series in all_series:
        points = _histograms(series) if series.histograms else _numbers(series)
        rows: slice | NDArray[np.int64]
        if thinned or series.steps:
            rows = steps.searchsorted(_steps(series)) if thinned else _steps(series) - first
        else:
            rows = slice(series.first_step - first, series.first_step - first + len(points))
        if series.histograms:
            metrics[series.name] = metrics[series.name].astype(object, copy=False)
        metrics[series.name][rows] = points

    found = [part.segment for part in parts]
    lengths = np.diff(steps.searchsorted([part.last_step for part in parts], "right"), prepend=0)
    columns = _joined({"step": steps} | _fields(found, "trial"), "param.", _params(found))
    for name in columns.keys() - {"step"}:
        columns[name] = pd.Series(columns[name]).array.repeat(lengths)
    return pd.DataFrame(_joined(columns, "metric.", metrics), copy=False)


def _steps(series: Series) -> NDArray[np.int64]:
    if series.steps:
        return np.fromiter(series.steps, np.int64, len(series.steps))
    return series.first_step + np.arange(len(series.values) + len(series.histograms))


def _numbers(series: Series) -> NDArray[np.float64]:
    """Reads the values where they lie packed, at the end of the message's wire form.

    Going through `series.values` would make a Python object of each.
    """
    series.DiscardUnknownFields()
    wire = series.SerializeToString()
    return np.frombuffer(wire, "<f8", offset=len(wire) - 8 * len(series.values))


def _histograms(series: Series) -> NDArray[np.object_]:
    pairs = ((np.array(each.counts), np.array(each.edges)) for each in series.histograms)
    return np.fromiter(pairs, object)


def _fields(records: Sequence[Any], *names: str) -> Columns:
    return {name: [getattr(record, name) for record in records] for name in names}


def _params(records: Iterable[Any]) -> Columns:
    rows = [plain_params(record.params) for record in records]
    return {name: [row.get(name) for row in rows] for name in sorted(set().union(*rows))}


def _joined(columns: Columns, prefix: str, more: Mapping[str, Any]) -> Columns:
    """Adds columns, with `prefix` before a name that is taken."""
    for name, column in more.items():
        while name in columns:
            name = prefix + name
        columns[name] = column
    return columns
