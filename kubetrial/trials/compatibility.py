"""Whether results measured under one definition of an experiment still hold under another."""

from typing import Any

from kubetrial.errors import InputError
from kubetrial.spec import Experiment
from kubetrial.spec.objects.changes import changes_between, describe

# Fields that say what to look for, or how long to wait. They change no measurement.
_BOUNDS = ("min", "max", "maxIncrease", "maxDecrease", "tolerance")
_METRIC_GOALS = (
    "minimize",
    "optimize",
    *_BOUNDS,
    "goal",
    "voids",
    "role",
    "shownUnit",
    "headers",
    "bearerToken",
)
_TRIAL_LIMITS = (
    "timeout",
    "readyTimeout",
    "ttlSecondsAfterFinished",
    "ttlSecondsAfterFailure",
    "setupServiceAccountName",
    "usage",
    "load",
)


def refuse_if_invalidating(previous: Experiment, current: Experiment) -> None:
    changes = changes_between(measuring(previous), measuring(current))
    if fields := list(dict.fromkeys(describe(change["path"][:2]) for change in changes)):
        raise InputError(
            f"{current.name} has results that a change to {', '.join(fields)} would invalidate; "
            "use --new to start afresh and keep them, or change that back"
        )


def measuring(experiment: Experiment) -> dict[str, Any]:
    """All that decides which values a set of assignments produces."""

    def without(fields: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in names}

    spec = experiment.spec
    return {
        "parameters": {p.name: p.kind for p in spec.parameters},
        "metrics": {
            m.name: without(m.to_object(), (*_METRIC_GOALS, "" if m.time_unit else "unit"))
            for m in spec.metrics
        },
        "patches": [patch.to_object() for patch in spec.patches],
        **({"week": spec.week.to_object()} if spec.week else {}),
        "trialTemplate": without(experiment.trial.to_object(), _TRIAL_LIMITS),
        "documents": {
            f"{obj['kind']}/{obj['metadata']['name']}": without(obj, ("metadata",))
            for obj in experiment.resources
            if obj["kind"] not in ("Namespace", "Secret") and "Role" not in obj["kind"]
        },
    }
