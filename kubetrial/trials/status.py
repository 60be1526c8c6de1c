"""How a trial's record changes as it goes: its phase, its conditions and its verdict."""

from typing import Literal

from kubetrial.errors import Fault, InfrastructureFault, TrialFailure
from kubetrial.redaction import redact
from kubetrial.report import number, observation_of, told_apart
from kubetrial.search import with_absolute_bounds
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.reasons import Reason
from kubetrial.spec.trial import LoadSummary
from kubetrial.store import (
    Condition,
    ConditionType,
    TrialPhase,
    TrialRecord,
    Trials,
    now,
)
from kubetrial.trials.controls import control_of
from kubetrial.trials.load_evidence import what_failed

_PLANNED: tuple[ConditionType, ...] = (
    "SetupCreated",
    "Patched",
    "Stable",
    "Observed",
    "SetupDeleted",
)


def begun(trial: TrialRecord, load: LoadSummary | None) -> TrialRecord:
    """The trial at the start of a new attempt."""
    fresh = TrialRecord(
        number=trial.number,
        role=trial.role,
        assignments=trial.assignments,
        requested=trial.requested,
        namespace=trial.namespace,
        context=trial.context,
        attempt=trial.attempt + 1,
        started_at=now(),
        load=load,
    )
    for planned in _PLANNED:
        fresh = with_condition(fresh, planned, "Unknown")
    return fresh


def advanced(
    trial: TrialRecord, phase: TrialPhase, done: ConditionType | None, doing: ConditionType | None
) -> TrialRecord:
    if done:
        trial = with_condition(trial, done, "True")
    if doing and not trial.passed(doing):
        trial = with_condition(trial, doing, "False")
    return trial.but(phase=phase)


def completed(trial: TrialRecord) -> TrialRecord:
    """Its message names what failed in its load, as that may yet break a relative bound."""
    trial = trial.but(message=trial.message or what_failed(trial.load_report))
    return with_condition(trial, "Complete", "True").but(phase=TrialPhase.COMPLETED)


def failed(
    trial: TrialRecord, fault: Fault, whose: Literal["configuration", "infrastructure"]
) -> TrialRecord:
    trial = with_condition(_explained(trial, fault), "Failed", "True", fault)
    broken = fault.metric if isinstance(fault, TrialFailure) else ""
    return trial.but(phase=TrialPhase.FAILED, fault=whose, broken_metric=broken)


def refused(trial: TrialRecord, fault: Fault) -> TrialRecord:
    """The trial failed and finished, having never started."""
    return failed(trial, fault, "configuration").but(started_at=now(), finished_at=now())


def bounded_metrics(
    experiment: Experiment, trial: TrialRecord, stored: Trials
) -> tuple[Metric, ...]:
    """The metrics with the `min` and `max` that the trial must keep to. The baseline has none.

    Relative bounds are judged against the baseline's stored trial or, side by side, against the
    trial's own control. Not so for a confirmation run, which the proof compares with the baseline.
    """
    if trial.assignments == experiment.baseline:
        return ()
    metrics = experiment.spec.metrics
    if trial.in_search and any(metric.has_relative_bound for metric in metrics):
        trials = stored.all()
        judges = [other for other in trials if other.in_search]
        if experiment.spec.search.side_by_side:
            control = control_of(experiment, trial, trials)
            judges = [control] if control else []
        metrics = with_absolute_bounds(experiment, list(map(observation_of, judges))).spec.metrics
    return tuple(m for m in metrics if not m.voids and (m.min, m.max) != (None, None))


def broken_bound(experiment: Experiment, trial: TrialRecord, stored: Trials) -> TrialFailure | None:
    """The failure of a trial whose values break a bound."""
    metrics = {metric.name: metric for metric in experiment.spec.metrics}
    for limit in bounded_metrics(experiment, trial, stored):
        metric = metrics[limit.name]
        value = trial.measured.get(metric.name)
        if value is not None and not limit.within_bounds(value):
            note = next(each.note for each in trial.values if each.name == metric.name)
            explanations = (_beyond(value, metric, limit), note or what_failed(trial.load_report))
            problem = "; ".join(filter(None, explanations))
            return TrialFailure(Reason.METRIC_BOUND, problem, metric=metric.name)
    return _printed_unlike_baseline(experiment, trial, stored)


def _printed_unlike_baseline(
    experiment: Experiment, trial: TrialRecord, stored: Trials
) -> TrialFailure | None:
    """An optional metric that only one of the two has cannot be held to its bound."""
    optional = [m.name for m in experiment.spec.metrics if m.optional and m.has_relative_bound]
    earlier = stored.all() if optional else []
    baselines = [t for t in earlier if t.values and t.assignments == experiment.baseline]
    for name in optional if baselines else ():
        if (name in trial.measured) != (name in baselines[0].measured):
            problem = f"the Job printed {name} for only one of this trial and the baseline"
            return TrialFailure(Reason.METRIC_FAILED, f"{problem}; have it print that every time")
    return None


def _beyond(value: float, metric: Metric, absolute: Metric) -> str:
    if absolute.max is not None and value > absolute.max:
        shown, bound = told_apart(value, absolute.max)
        if absolute.max == metric.max:
            return f"{metric.name} is {shown}, above its max of {bound}"
        return f"{metric.name} is {shown}, above the {bound} that its maxIncrease allows"
    assert absolute.min is not None, "the value breaks one of the two"
    shown, bound = told_apart(value, absolute.min)
    if absolute.min == metric.min:
        return f"{metric.name} is {shown}, below its min of {bound}"
    return f"{metric.name} is {shown}, below the {bound} that its maxDecrease allows"


def void_measurement(experiment: Experiment, trial: TrialRecord) -> InfrastructureFault | None:
    """Why the trial's values say nothing, such as a load generator that fell behind."""
    for metric in experiment.spec.metrics:
        value = trial.measured.get(metric.name)
        if metric.voids and value is not None and not metric.within_bounds(value):
            return InfrastructureFault(
                Reason.MEASUREMENT_VOID,
                f"{metric.name} is {number(value)}, which voids the trial; "
                "lower the load, or give its Job more CPU or more users in the experiment's file",
            )
    return None


def retrying(trial: TrialRecord, fault: Fault) -> TrialRecord:
    return _explained(trial, fault).but(phase=TrialPhase.RETRYING)


def torn_down(trial: TrialRecord, problem: Fault | None = None) -> TrialRecord:
    trial = with_condition(trial, "SetupDeleted", "False" if problem else "True", problem)
    return trial.but(finished_at=now()) if trial.decided else trial


def interrupted(trial: TrialRecord, *, restored: bool) -> TrialRecord:
    """The trial as a stopped run leaves it. Without a verdict, the next run tries it again."""
    trial = torn_down(trial) if restored else trial
    return trial if trial.decided else trial.but(phase=TrialPhase.INTERRUPTED)


def with_condition(
    trial: TrialRecord,
    name: ConditionType,
    status: Literal["Unknown", "False", "True"],
    fault: Fault | None = None,
) -> TrialRecord:
    conditions, moment = {condition.type: condition for condition in trial.conditions}, now()
    before = conditions.get(name)
    conditions[name] = Condition(
        type=name,
        status=status,
        last_probe_time=moment,
        last_transition_time=before.last_transition_time
        if before and before.status == status
        else moment,
        reason=fault.reason if fault else "",
        message=redact(fault.message) if fault else "",
    )
    return trial.but(conditions=tuple(conditions.values()))


def _explained(trial: TrialRecord, fault: Fault) -> TrialRecord:
    for condition in trial.conditions:
        if condition.status == "False":
            trial = with_condition(trial, condition.type, "False", fault)
    return trial.but(reason=fault.reason, message=redact(fault.message), logs=redact(fault.logs))
