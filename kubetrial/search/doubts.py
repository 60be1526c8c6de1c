"""Reasons, besides its metrics, why a recommendation cannot count as proven."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from kubetrial.search.capacity.doubts import hpa_is_late
from kubetrial.search.likeness import unlike_the_log
from kubetrial.search.observations import Observation
from kubetrial.search.recommendation import Recommendation
from kubetrial.spec import Experiment


def unless_in_doubt(
    experiment: Experiment, best: Recommendation, trials: Sequence[Observation]
) -> Recommendation:
    """The recommendation, as unproven if its memory has no known margin or its scope has doubts."""
    runs = [trial for trial in trials if trial.values and trial.assignments == best.assignments]
    doubts = [_still_climbing(runs) or _never_measured(experiment, best, runs)]
    doubts.append(unlike_the_log(experiment, trials))
    doubts.append(hpa_is_late(experiment, best.assignments, trials))
    doubt = " ".join(filter(None, [*doubts, *experiment.spec.scope.doubts]))
    if best.assignments == experiment.baseline or not doubt:
        return best
    if best.confidence is None:
        return best.model_copy(update={"summary": f"{best.summary} {doubt}"})
    verdict = "unconfirmed" if best.verdict == "no baseline" else "no proven gain"
    changes = {"verdict": verdict, "confidence": None, "summary": f"Unproven. {doubt}"}
    return best.model_copy(update=changes)


def _still_climbing(runs: Sequence[Observation]) -> str:
    growths = defaultdict(list)
    for run in runs:
        for used in run.containers:
            if used.memory_growth_mib_per_minute is not None:
                name = f"{used.workload}/{used.container}"
                growths[name].append(used.memory_growth_mib_per_minute)
    # The median, so that one odd run among several decides nothing.
    typical = [(median(rates), name) for name, rates in growths.items()]
    growth, name = max(typical, default=(0, ""))
    if not growth:
        return ""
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
