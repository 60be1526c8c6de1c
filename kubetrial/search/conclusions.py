"""Turns the judged confirmation runs into a `Recommendation`, with its verdict and summary."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kubetrial.search.comparison import CandidateComparison, ProofRules
from kubetrial.search.evidence import CONFIDENCE
from kubetrial.search.observations import Observation
from kubetrial.search.recommendation import ConfirmationRun, Obstacle, Outcome, Recommendation
from kubetrial.spec import Assignments


def conclude(
    rules: ProofRules,
    tried: Sequence[CandidateComparison],
    baseline: CandidateComparison | None,
    confirmed: Sequence[Observation],
) -> Recommendation | None:
    """The advice once confirmation is over. `tried` has the candidates in the order they ran."""
    runs = _listed(rules, tried, confirmed)
    last = tried[-1] if tried else None
    proven = last is not None and not last.rejection and not last.unproven_bounds
    if last and proven and (found := _verdict(last, baseline)):
        verdict, summary = found
        if last.is_bounded:
            summary += f" Every bound holds, with {CONFIDENCE:.0%} confidence."
        if spikes := sum(bool(run.spikes) for run in runs):
            summary += f" {spikes} of {len(runs)} runs are left out, for a spike of the baseline."
        advice = _recommend(last, baseline, verdict, summary, runs)
        return advice.model_copy(update={"confidence": CONFIDENCE})

    noise = last.noise if last else ""
    if baseline and baseline.within_bounds:
        sentences = [f"No proven gain: keep the baseline, as {_why_not(last, proven)}.", noise]
        if baseline.short_of_headroom:
            sentences.append(f"Beware that the baseline {baseline.short_of_headroom}.")
        advice = _recommend(
            baseline, baseline, "no proven gain", " ".join(filter(None, sentences)), runs
        )
    elif fit := [each for each in tried if _looks_right(each)]:
        summary = f"Unproven: these settings look right, but {_why_not(fit[-1], False)}. {noise}"
        advice = _recommend(fit[-1], baseline, "unconfirmed", summary.strip(), runs)
    else:
        return None
    return advice.model_copy(update={"noisy": bool(noise)})


def of_given(
    rules: ProofRules,
    candidate: CandidateComparison | None,
    baseline: CandidateComparison | None,
    confirmed: Sequence[Observation],
) -> Recommendation | None:
    """The advice on a candidate that the file gives: itself if its bounds are proven, or none."""
    if candidate is None or candidate.unproven_bounds or candidate.rejection:
        return None
    advice = conclude(rules, [candidate], baseline, confirmed)
    if advice and advice.assignments == candidate.assignments:
        return advice
    summary = f"Every bound holds, with {CONFIDENCE:.0%} confidence, but there is no proven gain."
    runs = _listed(rules, [candidate], confirmed)
    advice = _recommend(candidate, baseline, "no proven gain", summary, runs)
    return advice.model_copy(update={"confidence": CONFIDENCE})


def objection(candidate: CandidateComparison) -> str:
    """A sentence or two on why a candidate that the file gives was not proven."""
    if any(run.values is None for run in candidate.runs):
        return "The candidate failed."
    why = candidate.rejection or "was still unproven at the last run"
    noise = "" if candidate.unfitness or candidate.breach else candidate.noise
    return f"The candidate {why}. {noise}".strip()


def obstacle(
    rules: ProofRules, candidate: CandidateComparison | None, confirmed: Sequence[Observation]
) -> tuple[Obstacle, str] | None:
    """Whose fault it is that the last candidate is unproven, and a sentence that says so.

    The baseline and the cluster come first: beside a baseline that is in trouble itself, a
    candidate's trouble shows nothing about its settings.
    """
    experiment = rules.experiment
    today = [run for run in confirmed if run.assignments == experiment.baseline]
    failures = sum(run.values is None for run in today)
    own_failure = candidate is not None and any(run.values is None for run in candidate.runs)
    if 2 * failures > len(today) or (failures and own_failure):
        return "baseline fails", f"Today's settings failed in {failures} of {len(today)} runs."

    is_given = experiment.spec.search.candidate is not None
    if candidate and is_given and candidate.unfitness:
        return "does not hold", objection(candidate)
    if trouble := _broken_by_baseline(rules, today):
        return trouble
    if candidate is None or not (candidate.rejection or candidate.unproven_bounds):
        return None
    if candidate.noise and not (candidate.unfitness or candidate.breach):
        return "cluster busy", candidate.noise
    if is_given and (candidate.breach or candidate.frequent_breach):
        return "does not hold", objection(candidate)
    return None


def _broken_by_baseline(
    rules: ProofRules, today: Sequence[Observation]
) -> tuple[Obstacle, str] | None:
    """A fixed bound that today's settings broke in at least half of their runs."""
    earlier = [run for run in rules.searched if run.assignments == rules.experiment.baseline]
    for metric in rules.experiment.spec.metrics:
        values = [run.value(metric) for run in today or earlier]
        values = [value for value in values if math.isfinite(value)]
        broken = [value for value in values if not metric.within_bounds(value)]
        if not broken or 2 * len(broken) < len(values):
            continue
        what = f"the bound on {metric.name} themselves, with {broken[-1]:.4g}"
        if today and any(metric.within_bounds(run.value(metric)) for run in earlier):
            return "cluster busy", f"The cluster got busier: today's settings then broke {what}."
        return "baseline fails", f"Today's settings break {what}."
    return None


def _looks_right(candidate: CandidateComparison) -> bool:
    return candidate.within_bounds and not (candidate.unfitness or candidate.breach)


def unconfirmed(
    rules: ProofRules, choice: Assignments | None, confirmed: Sequence[Observation]
) -> Recommendation | None:
    """The advice from the search's trials, before confirmation is over or with none."""
    trials, rules = [*rules.searched, *confirmed], replace(rules, searched=())
    today = rules.experiment.baseline
    baseline = None if today is None else CandidateComparison(rules, today, trials)
    ours = None if choice is None else CandidateComparison(rules, choice, trials)
    runs = _listed(rules, [], confirmed)
    gains = ours is not None and any(gain.mean > 0 for gain in ours.gains.values())
    if baseline and baseline.within_bounds and not gains:
        summary = "Unconfirmed: keep the baseline, as the search found nothing better."
        return _recommend(baseline, baseline, "unconfirmed", summary, runs)
    if ours is None or not ours.runs:
        return None
    summary = "Unconfirmed: these settings looked best in the search, but that may be luck."
    return _recommend(ours, baseline, "unconfirmed", summary, runs)


def _verdict(
    candidate: CandidateComparison, baseline: CandidateComparison | None
) -> tuple[Outcome, str] | None:
    """For a candidate whose bounds are proven. None if the baseline is as good."""
    if baseline is None:
        return "no baseline", (
            "These settings held up when run again; there is no baseline to compare with."
        )
    margins = candidate.gains.items()
    gains = _changes([name for name, gain in margins if gain.proven], candidate, baseline)
    losses = _changes([name for name, gain in margins if gain.disproven], candidate, baseline)
    if baseline.fault:
        changes = " and ".join(filter(None, [gains, losses]))
        detail = f"; {changes}" if changes else ""
        return "proven gain", (
            f"Proven gain: these settings hold where the baseline {baseline.fault}{detail}."
        )
    if gains and losses:
        return "trade-off", f"A trade-off: against the baseline, {gains}, but {losses}."
    if gains:
        return "proven gain", f"Proven gain: against the baseline, {gains}."
    if baseline.within_bounds:
        return None
    return "no proven gain", (
        "No proven gain: these settings hold and the baseline fell short, "
        "but noise could explain that."
    )


def _why_not(candidate: CandidateComparison | None, holds: bool) -> str:
    if candidate is None:
        return "the search found nothing better within bounds"
    if not holds:
        return f"the last candidate {candidate.rejection or 'was still unproven at the last run'}"
    if worse := [name for name, gain in candidate.gains.items() if gain.disproven]:
        return f"the best alternative was worse on {' and '.join(worse)}"
    return f"the best alternative made no change to {' or '.join(candidate.gains)} beyond noise"


def _changes(names: list[str], ours: CandidateComparison, baseline: CandidateComparison) -> str:
    words = []
    for name in names:
        new, old = ours.estimates[name].mean, baseline.estimates[name].mean
        amount = f"{abs(new - old):.3g}"
        if new > 0 and old > 0:
            percent = 100 * abs(new - old) / old
            amount = f"{percent:.{0 if percent >= 10 else 1}f}%"
        words.append(f"{name} is {amount} {ours.changes[name]}")
    return " and ".join(words)


def _listed(
    rules: ProofRules, tried: Sequence[CandidateComparison], confirmed: Sequence[Observation]
) -> tuple[ConfirmationRun, ...]:
    runs = []
    for position, run in enumerate(confirmed):
        # A run of the baseline is judged beside the last candidate.
        own = [each for each in tried if each.assignments == run.assignments]
        judges = own or tried[-1:]
        evidence = judges[0].evidence if judges else {}
        listed = ConfirmationRun(
            assignments=dict(run.assignments),
            baseline=run.assignments == rules.experiment.baseline,
            values=None if run.values is None else dict(run.values),
            broken=own[0].broken_in(position) if own else (),
            spikes=tuple(name for name, each in evidence.items() if position in each.spikes),
            seconds_set_aside=run.seconds_set_aside,
        )
        runs.append(listed)
    return tuple(runs)


def _recommend(
    ours: CandidateComparison,
    baseline: CandidateComparison | None,
    verdict: Outcome,
    summary: str,
    runs: tuple[ConfirmationRun, ...],
) -> Recommendation:
    confirmed = verdict != "unconfirmed"
    return Recommendation(
        assignments=ours.assignments,
        values=ours.estimates,
        baseline=(baseline and baseline.estimates) or None,
        confirmed=confirmed,
        verdict=verdict,
        summary=summary,
        changes=ours.changes if confirmed else {},
        runs=runs,
    )
