"""Which parameter sets which container's CPU or memory, and what a trial's usage says about it.

A parameter's name proves nothing. So the trial is rendered again with that parameter alone changed.
The requests and limits that differ are those that it sets, and by how much gives its unit.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from kubetrial.files.templates import RenderedTrial, TemplateError, render_trial
from kubetrial.files.templates.engine import compile_template
from kubetrial.search import ResourceUsage
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.objects import parse_quantity
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import MIB, ContainerUsage
from kubetrial.store import TrialRecord

log = logging.getLogger(__name__)

_THROTTLED = 0.1
"""Throttling in a larger share of periods than this shows in latency."""

Path = tuple[str, ...]


class ResourceField(NamedTuple):
    """One request or limit that a trial writes."""

    workload: str
    """Empty if the patch has a selector, or if a Helm value sets it."""
    container: str | int | None
    """A name, or the index that a JSON patch gives. None is the whole pod, and empty is unknown."""
    resource: Literal["cpu", "memory"]
    is_request: bool
    place: Path
    """Tells it from others of which as little is known."""


@dataclass(frozen=True)
class _Effect:
    """How one parameter moves one field, whose amount is in millicores or MiB."""

    field: ResourceField
    offset: float
    slope: float

    def amount(self, value: float) -> float:
        return self.offset + self.slope * value

    def value(self, amount: float) -> float:
        return max((amount - self.offset) / self.slope, 0)


class ResourceParameters:
    """States a trial's measured usage in terms of the parameters that set CPU and memory."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    def usage(self, trial: TrialRecord) -> dict[str, ResourceUsage]:
        """By parameter. One that sizes several containers has to satisfy the most demanding."""
        found = {}
        for name, effects in self._effects.items() if trial.usage else ():
            each = [u for effect in effects if (u := self._usage(trial, name, effect)) is not None]
            if each:
                short = any(usage.short for usage in each)
                found[name] = ResourceUsage(each[0].resource, max(u.used for u in each), short)
        return found

    def _usage(self, trial: TrialRecord, name: str, effect: _Effect) -> ResourceUsage | None:
        if not isinstance(value := trial.assignments.get(name), int | float):
            return None
        field = effect.field
        containers = _containers(field, trial.usage or (), effect.amount(value))
        if field.resource == "memory":
            amounts = [c.peak_memory_mib for c in containers]
            short = any(c.oom_killed for c in containers)
        elif any(c.kind == "Job" for c in containers):
            return None  # a Job uses the CPU that it is given, and only takes longer with less
        else:
            amounts = [c.cpu_millicores for c in containers]
            throttled = any((c.throttled_share or 0) > _THROTTLED for c in containers)
            short = throttled or self._started_too_slowly(trial)
        known = [amount for amount in amounts if amount is not None]
        if not known or len(known) < len(amounts):
            return ResourceUsage(field.resource, value, True) if short and containers else None
        used = sum(known) if field.container is None else max(known)
        return ResourceUsage(field.resource, effect.value(used), short)

    def _started_too_slowly(self, trial: TrialRecord) -> bool:
        """Whether it broke a bound on start-up time. One that never got ready shows throttling."""
        return trial.reason == Reason.METRIC_BOUND and any(
            trial.message.startswith(f"{name} is ") for name in self._startup_metrics
        )

    @cached_property
    def _startup_metrics(self) -> list[str]:
        dialect = self._experiment.dialect
        return [
            metric.name
            for metric in self._experiment.spec.metrics
            if any(
                use.path[:1] == ("StartupSeconds",)
                for use in compile_template(dialect, metric.query).uses
            )
        ]

    @cached_property
    def _effects(self) -> dict[str, list[_Effect]]:
        parameters = self._experiment.spec.parameters
        base = self._experiment.baseline or {p.name: p.lowest for p in parameters}
        before, found = self._amounts(base), {}
        for parameter in (p for p in parameters if not p.values):
            name, value = parameter.name, float(base[parameter.name])
            other = max(parameter.min, parameter.max, key=lambda end: abs(end - value))
            after = self._amounts(base | {name: other})
            found[name] = [
                _Effect(field, before[field] - slope * value, slope)
                for field in sorted(before.keys() & after.keys(), key=str)
                if other != value and (slope := (after[field] - before[field]) / (other - value))
            ]
        # A field that several parameters move says nothing about any one of them.
        movers = Counter(effect.field for effects in found.values() for effect in effects)
        kept = {}
        for name, effects in found.items():
            own = [e for e in effects if e.slope > 0 and movers[e.field] == 1]
            # What is used has to fit in the request, and so in any limit that follows from it.
            own = [e for e in own if e.field.is_request] or own
            if len({effect.field.resource for effect in own}) == 1:
                log.debug("parameter %s sets %s", name, [effect.field for effect in own])
                kept[name] = own
        return kept

    def _amounts(self, assignments: Assignments) -> dict[ResourceField, float]:
        try:
            return dict(
                _fields(render_trial(self._experiment, assignments, number=1, namespace="a"))
            )
        except TemplateError:
            return {}


def _containers(
    field: ResourceField, usage: Sequence[ContainerUsage], amount: float
) -> list[ContainerUsage]:
    """The measured containers that the field applies to."""
    own = [each for each in usage if field.workload in ("", each.workload)]
    if field.container is None:
        return own
    if isinstance(field.container, int):
        return own[field.container : field.container + 1]
    if field.container:
        return [each for each in own if each.container == field.container]
    # Only the chart knows where a Helm value goes, but the pod shows who got that amount.
    request = "cpu_request_millicores" if field.resource == "cpu" else "memory_request_mib"
    given = [each for each in own if abs((getattr(each, request) or 0) - amount) < 0.01]
    return own if len(own) == 1 else given


def _fields(trial: RenderedTrial) -> Iterator[tuple[ResourceField, float]]:
    for workload, path, value in _written(trial):
        container: str | int | None
        match path:
            case (*_, "containers" | "initContainers", name, "resources", _, _):
                container = int(name[1:]) if name.startswith("#") and "containers" in path else name
            case (*_, "template", "spec", "resources", _, _):
                container = None
            case ("helm", *_):
                container = ""
            case _:
                continue
        if path[-2] in ("requests", "limits") and path[-1] in ("cpu", "memory"):
            is_cpu = path[-1] == "cpu"
            field = ResourceField(
                workload, container, "cpu" if is_cpu else "memory", path[-2] == "requests", path
            )
            with suppress(ValueError):
                yield field, float(parse_quantity(value)) * (1000 if is_cpu else 1 / MIB)


def _written(trial: RenderedTrial) -> Iterator[tuple[str, Path, Any]]:
    """Every value that the trial writes: the object's name, the path to it, and the value."""
    for patch in (patch for patch in trial.patches if patch.data):
        parts: list[tuple[Path, Any]] = [((), patch.data)]
        if patch.type == "json":
            parts = [
                (tuple(f"#{s}" if s.isdigit() else s for s in op["path"].split("/")), op["value"])
                for op in patch.data
                if op.get("op") in ("add", "replace") and "value" in op
            ]
        name = patch.target.name or ("job" if patch.for_job else "")
        for start, data in parts:
            yield from ((name, path, value) for path, value in _leaves(start, data))
    for setup in trial.setup:
        for setting in setup.helm_values:
            yield "", ("helm", setup.task.name, *setting.name.split(".")), setting.value


def _leaves(path: Path, data: Any) -> Iterator[tuple[Path, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves((*path, key), value)
    elif isinstance(data, list):
        for item in (item for item in data if isinstance(item, dict)):
            yield from _leaves((*path, str(item.get("name"))), item)
    else:
        yield path, data
