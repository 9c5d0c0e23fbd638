"""The API's messages as plain Python values."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from google.protobuf.json_format import MessageToDict

from lineal.v1 import metrics_pb2, study_pb2


@dataclass(frozen=True)
class Best:
    """A scored checkpoint. `candidate` is "raw" or "averaged"."""

    trial: int
    step: int
    score: float
    candidate: str
    params: dict[str, Any]

    @classmethod
    def of(cls, best: study_pb2.Best) -> "Best":
        return cls(best.trial, best.step, best.score, best.candidate, plain_params(best.params))


@dataclass(frozen=True)
class Study:
    """A study at one moment.

    Attributes:
        state: "running", "paused", "finished", "failed" or "cancelled".
        reason: Why it failed or finished early, or what it is waiting for.
        best: None until a score is finite.
        baseline_score: The best score of a baseline that the job keeps.
        max_micro_batch_size, max_eval_batch_size: The limits that running out of memory has led
            to; 0 is none.
        spec: The job, with its defaults filled in, in protobuf's JSON form.
    """

    name: str
    state: str
    reason: str
    trained_steps: int
    planned_steps: int
    metric: str
    best: Best | None
    notes: list[str]
    baseline_score: float | None = field(repr=False)
    created: datetime = field(repr=False)
    running_segments: int = field(repr=False)
    failed_attempts: int = field(repr=False)
    retrained_segments: int = field(repr=False)
    unarchived_checkpoints: int = field(repr=False)
    max_micro_batch_size: int = field(repr=False)
    max_eval_batch_size: int = field(repr=False)
    spec: dict[str, Any] = field(repr=False)

    @property
    def has_ended(self) -> bool:
        return self.state in ("finished", "failed", "cancelled")

    @classmethod
    def of(cls, study: study_pb2.Study) -> "Study":
        return cls(
            name=study.name,
            state=state_name(study),
            reason=study.reason,
            trained_steps=study.trained_steps,
            planned_steps=study.planned_steps,
            metric=study.spec.metric,
            best=Best.of(study.best) if study.HasField("best") else None,
            notes=list(study.notes),
            baseline_score=study.baseline_score if study.HasField("baseline_score") else None,
            created=study.create_time.ToDatetime(timezone.utc),
            running_segments=study.running_segments,
            failed_attempts=study.failed_attempts,
            retrained_segments=study.retrained_segments,
            unarchived_checkpoints=study.unarchived_checkpoints,
            max_micro_batch_size=study.max_micro_batch_size,
            max_eval_batch_size=study.max_eval_batch_size,
            spec=MessageToDict(study.spec, preserving_proto_field_name=True),
        )


def state_name(message: study_pb2.Study | study_pb2.Trial) -> str:
    state: Any = message.State
    name: str = state.Name(message.state)
    return name.removeprefix("STATE_").lower()


def plain_params(params: Mapping[str, metrics_pb2.Scalar]) -> dict[str, Any]:
    return {name: plain(params[name]) for name in sorted(params)}


def plain(scalar: metrics_pb2.Scalar) -> Any:
    [(kind, value)] = scalar.ListFields()
    return json.loads(value) if kind.name == "json" else value
