"""A stored trial as the search sees it, with its usage stated in terms of its parameters."""

import math
from collections.abc import Sequence
from typing import Literal

from kubetrial.search import Observation, ResourceUsage
from kubetrial.spec import Experiment
from kubetrial.spec.space import SizedContainer
from kubetrial.spec.usage import ContainerUsage
from kubetrial.store import TrialRecord

_THROTTLED = 0.1
"""Throttling in a larger share of periods than this shows in latency."""
_BORROWING = 1.1
"""A container that is held to its request is measured at up to this multiple of it."""

Resource = Literal["cpu", "memory"]


def observation_of(trial: TrialRecord, experiment: Experiment | None = None) -> Observation:
    """It has usage by parameter only if the experiment is given."""
    errors = {value.name: value.error for value in trial.values if value.error is not None}
    usage = _usage_by_parameter(trial, experiment) if experiment and trial.usage else {}
    began, ended = trial.start_time, trial.completion_time
    return Observation(
        trial.assignments,
        trial.measured or None,
        errors,
        usage,
        containers=trial.usage or (),
        load=trial.load_report,
        span=(began.timestamp(), ended.timestamp()) if began and ended else None,
        windows=trial.load_report.windows if trial.load_report else (),
    )


def _usage_by_parameter(trial: TrialRecord, experiment: Experiment) -> dict[str, ResourceUsage]:
    """A parameter that sizes several containers has to satisfy the most demanding."""
    startup_metrics = [m.name for m in experiment.spec.metrics if m.role == "startupTime"]
    started_slowly = trial.broken_metric in startup_metrics

    by_parameter = {}
    for parameter in experiment.spec.parameters:
        value = trial.assignments.get(parameter.name)
        if not isinstance(value, int | float):
            continue
        resource: Resource = "cpu" if parameter.role == "cpu" else "memory"
        usages = []
        for sized in parameter.containers:
            containers = _measured(sized, resource, trial.usage or (), sized.amount(value))
            if usage := _usage(sized, resource, containers, value, started_slowly):
                usages.append(usage)
        if usages:
            most = max(usage.used for usage in usages)
            short = any(usage.short for usage in usages)
            burst = min(usage.burst for usage in usages)
            by_parameter[parameter.name] = ResourceUsage(resource, most, short, burst)
    return by_parameter


def _usage(
    sized: SizedContainer,
    resource: Resource,
    containers: list[ContainerUsage],
    value: float,
    started_slowly: bool,
) -> ResourceUsage | None:
    if not containers:
        return None
    if resource == "memory":
        amounts = [used.peak_memory_mib for used in containers]
        short = any(used.oom_killed for used in containers)
    elif any(_may_borrow_unseen(used) for used in containers):
        return ResourceUsage(resource, value)
    elif any(used.kind == "Job" and not _borrows_cpu(used) for used in containers):
        return None  # A Job uses the CPU that it is given, and only takes longer with less.
    else:
        amounts = [used.cpu_millicores for used in containers]
        throttled = any((used.throttled_share or 0) > _THROTTLED for used in containers)
        short = throttled or started_slowly

    known = [amount for amount in amounts if amount is not None]
    if len(known) < len(amounts):
        return ResourceUsage(resource, value, True) if short else None
    total = sum(known) if sized.whole_pod else max(known)
    burst = min(map(_burst, containers)) if resource == "cpu" and not sized.whole_pod else 1
    return ResourceUsage(resource, sized.value(total), short, burst)


def _burst(used: ContainerUsage) -> float:
    if not used.cpu_request_millicores:
        return 1
    return (used.cpu_limit_millicores or math.inf) / used.cpu_request_millicores


def _may_borrow_unseen(used: ContainerUsage) -> bool:
    """A Job that ended before it was sampled, and whose time does not show a lower request."""
    return used.kind == "Job" and used.cpu_millicores is None and _burst(used) > 1


def _borrows_cpu(used: ContainerUsage) -> bool:
    """Whether it ran on more than it requests, which only an idle node has to spare."""
    request = used.cpu_request_millicores
    return request is not None and (used.cpu_millicores or 0) > _BORROWING * request


def _measured(
    sized: SizedContainer, resource: Resource, usage: Sequence[ContainerUsage], amount: float
) -> list[ContainerUsage]:
    """The measured containers that are meant."""
    own = [used for used in usage if sized.workload in ("", used.workload)]
    if sized.whole_pod:
        return own
    if isinstance(sized.container, int):
        return own[sized.container : sized.container + 1]
    if sized.container:
        return [used for used in own if used.container == sized.container]
    if len(own) == 1:
        return own

    # Only a chart knows where a Helm value goes, but the pod shows who got that amount.
    def request_of(used: ContainerUsage) -> float:
        return (used.cpu_request_millicores if resource == "cpu" else used.memory_request_mib) or 0

    return [used for used in own if abs(request_of(used) - amount) < 0.01]
