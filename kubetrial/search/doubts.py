"""Reasons, besides its metrics, why a recommendation cannot count as proven."""

from collections.abc import Sequence

from kubetrial.search.capacity.doubts import hpa_is_late
from kubetrial.search.likeness import unlike_the_log
from kubetrial.search.memory_growth import Soak, endangered, steep_growth
from kubetrial.search.observations import Observation
from kubetrial.search.recommendation import Recommendation
from kubetrial.spec import Experiment
from kubetrial.spec.usage import IDLE_MILLICORES


def unless_in_doubt(
    experiment: Experiment,
    best: Recommendation,
    trials: Sequence[Observation],
    soak: Soak | None = None,
) -> Recommendation:
    """The recommendation, as unproven if its memory, its load or its scope leaves a doubt."""
    runs = [trial for trial in trials if trial.values and trial.assignments == best.assignments]
    climbing = "" if soak else _still_climbing(experiment, runs, trials)
    doubts = [climbing or _never_measured(experiment, best, runs)]
    doubts.append(_no_sign_of_the_load(experiment, trials))
    doubts.append(unlike_the_log(experiment, trials))
    doubts.append(hpa_is_late(experiment, best.assignments, trials))
    if soak:
        best = best.model_copy(update={"summary": f"{best.summary} {soak.finding()}"})
    doubt = " ".join(filter(None, [*doubts, *experiment.spec.scope.doubts]))
    if best.assignments == experiment.baseline or not doubt:
        return best
    if best.confidence is None:
        return best.model_copy(update={"summary": f"{best.summary} {doubt}"})
    verdict = "unconfirmed" if best.verdict == "no baseline" else "no proven gain"
    changes = {"verdict": verdict, "confidence": None, "summary": f"Unproven. {doubt}"}
    return best.model_copy(update=changes)


def _still_climbing(
    experiment: Experiment, runs: Sequence[Observation], trials: Sequence[Observation]
) -> str:
    """For memory that no longer run has followed."""
    steepest = steep_growth(runs)
    if experiment.spec.search.soak:  # which was not needed, or was lost to the infrastructure
        today = [trial for trial in trials if trial.assignments == experiment.baseline]
        at_risk = endangered(runs, today)
        rates = [(f"{used.workload}/{used.container}", used.late_growth) for used in at_risk]
        steepest = rates[0] if rates else None
    if steepest is None:
        return ""
    name, growth = steepest
    return (
        f"The memory of {name} was still climbing by {growth:.1f} MiB a minute when the "
        "load ended, so its peak is unknown. Run a longer load to see whether it levels off."
    )


def _never_measured(
    experiment: Experiment, best: Recommendation, runs: Sequence[Observation]
) -> str:
    """Only `tune` and `init` promise a margin. Other files are judged by their own metrics."""
    lowered = False
    for parameter in experiment.spec.parameters:
        if parameter.role == "memory" and not parameter.values and parameter.baseline:
            lowered |= float(best.assignments[parameter.name]) < float(parameter.baseline)
    measured = any(used.peak_memory_mib for run in runs for used in run.containers)
    if measured or not lowered or not experiment.spec.scope.digest:
        return ""
    return (
        "Its memory use could not be measured, so the margin over its peak is unknown. "
        "Allow pods/exec, as `kubetrial rbac` does, or install metrics-server."
    )


def _no_sign_of_the_load(experiment: Experiment, trials: Sequence[Observation]) -> str:
    """Where the pods' network counters were read, a trial whose load missed them has failed."""
    containers = [used for trial in trials if trial.values for used in trial.containers]
    was_counted = any(used.received_bytes is not None for used in containers)
    has_worked = any((used.cpu_millicores or 0) >= IDLE_MILLICORES for used in containers)
    if not (experiment.trial.load and containers) or was_counted or has_worked:
        return ""
    return (
        "Nothing shows that the load reached the pods: their network counters could not be read, "
        f"and they were not seen to use {IDLE_MILLICORES}m of CPU. "
        "Allow pods/exec, as `kubetrial rbac` does, or give a heavier load."
    )
