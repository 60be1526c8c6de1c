"""Where the trials' time went."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from kubetrial.store import TrialRecord

STEPS = ("setup", "rollout", "load", "metrics", "teardown")


def seconds_by_step(trials: Iterable[TrialRecord]) -> dict[str, float]:
    """Summed over the trials that have ended, each at its last attempt."""
    totals: dict[str, float] = defaultdict(float)
    for trial in trials:
        for step, seconds in _spans(trial):
            totals[step] += seconds
    return {step: round(totals[step], 3) for step in STEPS if step in totals}


def _spans(trial: TrialRecord) -> Iterator[tuple[str, float]]:
    if not (trial.started_at and trial.finished_at):
        return
    done: dict[str, datetime] = {
        c.type: c.last_transition_time for c in trial.conditions if c.status == "True"
    }
    verdict = done.get("Complete") or done.get("Failed") or trial.finished_at
    ends = (done.get("SetupCreated"), done.get("Stable"), trial.completion_time, verdict)
    began = trial.started_at
    for step, end in zip(
        STEPS, (*(min(e or verdict, verdict) for e in ends), trial.finished_at), strict=True
    ):
        end = max(end, began)  # the load's end is by the cluster's clock, and rounded down
        yield step, (end - began).total_seconds()
        began = end
