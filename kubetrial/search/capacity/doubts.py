"""Checks an answer's HPA against what its own trials measured, where the plan had to predict."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from kubetrial.search.capacity.simulation import simulate
from kubetrial.search.observations import Observation
from kubetrial.spec import Experiment, Value


def hpa_is_late(
    experiment: Experiment, settings: Mapping[str, Value], trials: Sequence[Observation]
) -> str:
    """Why the week would overload a pod with these settings, or an empty text if it would not.

    Pods that need less CPU than was predicted make the HPA add others later. Their use is taken
    relative to the baseline's, so that a machine which got faster or slower changes nothing.
    """
    week, today = experiment.spec.week, experiment.baseline
    if week is None or today is None or week.plan_for(settings, today) is None:
        return ""

    def share_of_predicted(assignments: Mapping[str, Value]) -> float | None:
        runs = [trial for trial in trials if trial.values and trial.assignments == assignments]
        used = [total for run in runs if (total := _millicores(experiment, run))]
        predicted = week.pod.millicores(week.trial_load / int(assignments[week.pods_parameter]))
        return fmean(used) / predicted if used else None

    own, baseline = share_of_predicted(settings), share_of_predicted(today)
    share = min(own / baseline, 1) if own and baseline else 1
    # Less use under one request is the same to an HPA as that use under a larger request.
    result = simulate(week, week.autoscaler_for(settings, today), week.request_of(settings) / share)
    excess = max(result.loads_per_pod()) / week.borne_by_one_of(int(settings[week.pods_parameter]))
    if excess <= 1:
        return ""
    return (
        f"Its pods used {share:.0%} of the CPU that was predicted. In the week's worst minute, the "
        f"HPA would then leave each with {excess:.2f} times the load that it had in the trials. "
        "Measure the pods again with --new."
    )


def _millicores(experiment: Experiment, run: Observation) -> float:
    workload = experiment.spec.scope.workload
    own = [used for used in run.containers if not workload or used.workload == workload.name]
    return sum(used.cpu_millicores or 0 for used in own)
