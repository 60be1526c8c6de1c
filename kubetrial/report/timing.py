"""Where the trials' time went, and how long the next ones will take."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import fmean, median

from kubetrial.store import TrialRecord

STEPS = ("setup", "rollout", "load", "metrics", "teardown")

_LONGEST_GAP = 60  # seconds between trials; after a longer one, the run had been paused


def seconds_by_step(trials: Iterable[TrialRecord]) -> dict[str, float]:
    """Summed over the trials that have ended, each at its last attempt."""
    totals: dict[str, float] = defaultdict(float)
    for trial in trials:
        for step, seconds in _spans(trial):
            totals[step] += seconds
    return {step: round(totals[step], 3) for step in STEPS if step in totals}


def seconds_a_trial(recent: Sequence[TrialRecord]) -> float | None:
    """From one trial's start to the next one's, going by some that ended in this order.

    Those to come, and confirmation runs above all, will mostly run their whole load. So a trial
    that failed early or was reused counts only if there is no other.
    """
    ran = [(t, t.started_at, t.finished_at) for t in recent if t.started_at and t.finished_at]
    whole = [each for each in ran if each[0].passed("Observed")] or ran
    if not whole:
        return None
    gaps = [(start - end).total_seconds() for (_, _, end), (_, start, _) in pairwise(ran)]
    between = median([gap for gap in gaps if 0 <= gap < _LONGEST_GAP] or [0])
    return fmean((end - start).total_seconds() for _, start, end in whole) + between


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
