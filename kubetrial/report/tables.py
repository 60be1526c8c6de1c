"""Trials as rows. Whatever a user or a program wrote stays text, in spreadsheets and pages too."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object
from kubetrial.store import TrialRecord

_BEFORE = ("number", "role", "phase", "reason", "message", "namespace")
_AFTER = ("startedAt", "finishedAt")
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~!]|(?<![^\W_])_|_(?![^\W_])")  # `a_b` is no emphasis


def as_json(trial: TrialRecord) -> Object:
    errors = {value.name: value.error for value in trial.values if value.error is not None}
    remaining = {value.name: value.attempts_remaining for value in trial.values}
    return trial.to_object() | {
        "values": trial.measured,
        "errors": errors,
        "attemptsRemaining": remaining,
    }


def columns_of(experiment: Experiment) -> list[str]:
    """Parameters and metrics go by their own names, and are prefixed only where those clash."""
    parameters = [parameter.name for parameter in experiment.spec.parameters]
    metrics = [metric.name for metric in experiment.spec.metrics]
    fixed = (*_BEFORE, *_AFTER)
    return [
        *_BEFORE,
        *(f"assignments.{name}" if name in fixed else name for name in parameters),
        *(f"values.{name}" if name in (*fixed, *parameters) else name for name in metrics),
        *_AFTER,
    ]


def row_of(experiment: Experiment, trial: TrialRecord) -> list[Any]:
    measured = trial.measured
    return [
        trial.number,
        *(str(getattr(trial, name)) for name in _BEFORE[1:]),
        *(trial.assignments.get(parameter.name) for parameter in experiment.spec.parameters),
        *(measured.get(metric.name) for metric in experiment.spec.metrics),
        trial.started_at,
        trial.finished_at,
    ]


def as_csv(experiment: Experiment, trials: Iterable[TrialRecord]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return f"'{value}"  # or a spreadsheet would run it as a formula
        return value.isoformat() if hasattr(value, "isoformat") else value

    output = io.StringIO()
    rows = [columns_of(experiment), *(row_of(experiment, trial) for trial in trials)]
    csv.writer(output, lineterminator="\n").writerows([map(cell, row) for row in rows])
    return output.getvalue()


def as_markdown(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header. One row of one cell is a paragraph."""

    def escaped(text: str) -> str:
        return _MARKUP.sub(lambda m: f"&#{ord(m[0])};", " ".join(text.split()))

    if len(rows) == len(rows[0]) == 1:
        return escaped(rows[0][0])
    lines = [" | ".join(map(escaped, row)) for row in rows]
    lines.insert(1, " | ".join("---" for _ in rows[0]))
    return "\n".join(f"| {line} |" for line in lines)
