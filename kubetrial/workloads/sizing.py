"""Which requests of a pod are tuned, over what ranges, and what the pod then reserves.

Amounts are in millicores or MiB. An expression is Jinja2 for such an amount in a trial.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from kubetrial.spec import Parameter
from kubetrial.spec.cost import Amount
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.space import ParameterRole, SizedContainer
from kubetrial.workloads import limits
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.reservation import (
    RESOURCES,
    SUFFIXES,
    Resource,
    amount,
    is_sidecar,
    request_of,
    stages,
)

POD = ""
"""In place of a container's name: the pod's own `resources`."""

_ASSUMED = {"cpu": 250, "memory": 256}
_UNITS = {"cpu": "millicores", "memory": "MiB"}
_STEPS = {"cpu": 5, "memory": 4}
_LEAST = {"cpu": 10, "memory": 16}


@dataclass(frozen=True)
class Range:
    """The values that one whole-numbered parameter may take."""

    low: int
    high: int
    baseline: int
    step: int = 1

    def as_parameter(self, name: str, role: ParameterRole, unit: str) -> Parameter:
        step = self.step if self.step > 1 else None
        return Parameter(
            name=name,
            min=self.low,
            max=self.high,
            step=step,
            baseline=self.baseline,
            role=role,
            unit=unit,
        )

    def held(self) -> Self:
        return replace(self, low=self.baseline, high=self.baseline, step=1)

    def from_at_least(self, least: float) -> Self:
        """Today's value always stays in the range."""
        low = min(max(self.low, math.ceil(least / self.step) * self.step), self.baseline)
        return replace(
            self, low=low, high=low + math.ceil((self.high - low) / self.step) * self.step
        )


@dataclass(frozen=True)
class Size:
    """One request that a trial sets, with the limit that keeps its ratio to it."""

    container: str
    resource: Resource
    expression: str
    today: int
    limit: int
    """Today's, or 0 if there is none."""
    parameter: str = ""
    """The parameter that gives the request. An init container's has none, and follows others."""

    @property
    def limit_expression(self) -> str:
        if self.limit in (0, self.today):
            return self.expression
        return f"{self.expression} * {self.limit} // {self.today}"


class PodSizing:
    """The parameters for a pod's requests, and the sizes that they give its containers."""

    def __init__(self, found: Workload, main: str, *, only_main: bool) -> None:
        self._found, self._main, self.spec = found, main, admitted_spec(found)
        self.ranges: dict[str, Range] = {}
        self.sizes: dict[tuple[str, Resource], Size] = {}
        self.warnings: list[str] = []
        template = found.template["spec"]
        own = {c["name"] for c in (*template["containers"], *template.get("initContainers", ()))}
        tuned = [c for c in next(stages(self.spec)) if c["name"] in ({main} if only_main else own)]
        for resource in RESOURCES:
            if request_of(self.spec, resource):
                self._add(POD, self.spec, resource)
                continue
            for container in sorted(tuned, key=lambda container: container["name"] != main):
                if container["name"] == main or request_of(container, resource):
                    self._add(container["name"], container, resource)
            for container in self.spec["initContainers"]:
                if container["name"] in own and not is_sidecar(container):
                    self._follow(container, resource)

    def parameter(self, container: str, setting: str) -> str:
        """The main container's settings go by their plain names."""
        prefix = "" if container in (POD, self._main) else f"{container}_"
        return re.sub(r"\W|^(?=\d)", "_", prefix) + setting

    def parameters(self, replicas_parameter: str) -> list[Parameter]:
        """One for each request that is tuned. `replicas_parameter` gives the number of pods."""
        # A Job's trial runs a Job of its own, whose name is not the workload's.
        workload = "" if self._found.ref.kind in BATCH_KINDS else self._found.ref.name
        parameters = []
        for size in self.sizes.values():
            if not size.parameter:
                continue
            sized = SizedContainer(
                workload=workload, container=size.container, whole_pod=size.container == POD
            )
            plain = self.ranges[size.parameter].as_parameter(
                size.parameter, size.resource, _UNITS[size.resource]
            )
            links = {"containers": (sized,), "replicas_parameter": replicas_parameter}
            parameters.append(plain.model_copy(update=links))
        return parameters

    def size_for(self, container: str, resource: Resource) -> Size | None:
        """The size that bounds a container: its own, or else the pod's."""
        return self.sizes.get((container, resource)) or self.sizes.get((POD, resource))

    def need_at_least(self, size: Size, limit: int) -> None:
        """Raise a range so that the size's limit is never below this."""
        name = self.parameter(size.container, size.resource)
        self.ranges[name] = self.ranges[name].from_at_least(
            limit * size.today / (size.limit or size.today)
        )

    def keep_memory_above(self, floors: Mapping[str, float]) -> None:
        """Raise the ranges so that no request goes below its container's floor, or today's."""
        for container, floor in (*floors.items(), (POD, sum(floors.values()))):
            size, name = self.sizes.get((container, "memory")), self.parameter(container, "memory")
            if size and name in self.ranges:
                self.ranges[name] = self.ranges[name].from_at_least(min(floor, size.today))

    def reserved(self, resource: Resource) -> tuple[tuple[Amount, ...], ...]:
        """The requests of each set of containers that run together. The largest sum is reserved."""
        overhead = amount(resource, dig(self.spec, "overhead", resource))
        if size := self.sizes.get((POD, resource)):
            return (_terms([size.parameter, overhead]),)
        serving, *starting = stages(self.spec)
        # An init container that follows the containers never needs more than they do.
        fixed = [stage for stage in starting if (stage[0]["name"], resource) not in self.sizes]
        sums = [_terms([*self._requests(stage, resource), overhead]) for stage in (serving, *fixed)]
        return tuple(terms for terms in sums if terms)

    def _add(self, name: str, holder: Object, resource: Resource) -> None:
        request = request_of(holder, resource)
        limit = amount(resource, dig(holder, "resources", "limits", resource))
        rules = limits.allowed(self._found, resource, "Container" if name else "Pod")
        today = request or int(min(max(_ASSUMED[resource], rules.least), rules.most))
        if not request:
            self.warnings.append(
                f"container {name} requests no {resource}, "
                f"so the baseline of {today}{SUFFIXES[resource]} is a guess"
            )
        parameter, step = self.parameter(name, resource), _STEPS[resource]
        size = self.sizes[name, resource] = Size(
            name, resource, f"values.{parameter}", today, limit, parameter
        )
        lowest = Range(0, 0, today, step).from_at_least(max(rules.least, self._least(size))).low
        highest = min(1.5 * today, rules.most * today / (limit or today))
        if (
            min(
                limits.allowed(self._found, resource, "Pod").most,
                limits.quota(self._found, resource),
            )
            < math.inf
        ):
            highest = today  # more might not be admitted
        high = max(lowest + int((highest - lowest) // step) * step, today)
        self.ranges[parameter] = Range(lowest, high, today, step if high > lowest else 1)

    def _least(self, size: Size) -> float:
        """A pod needs at least what its containers ask for, and what a LimitRange asks of pods."""
        resource = size.resource
        least = [_LEAST[resource]]
        if size.container in (POD, self._main):
            least.append(limits.allowed(self._found, resource, "Pod").least)
        for stage in stages(self.spec) if size.container == POD else ():
            largest = max(amount(resource, dig(c, "resources", "limits", resource)) for c in stage)
            least.append(sum(request_of(container, resource) for container in stage))
            least.append(math.ceil(largest * size.today / (size.limit or size.today)))
        return max(least)

    def _follow(self, init: Object, resource: Resource) -> None:
        """Keep an init container at or below the containers, or the node would reserve no less."""
        name, today = init["name"], request_of(init, resource)
        containers = self.spec["containers"]
        if today > sum(request_of(container, resource) for container in containers):
            self.warnings.append(
                f"init container {name} requests more {resource} than the containers, and the node "
                "reserves the larger amount; lower it yourself if it needs less"
            )
        elif today:
            terms = _terms(self._requests(containers, resource))
            total = " + ".join(f"values.{t}" if isinstance(t, str) else str(t) for t in terms)
            expression = f"([{today}, {total}] | min)"
            limit = amount(resource, dig(init, "resources", "limits", resource))
            self.sizes[name, resource] = Size(name, resource, expression, today, limit)

    def _requests(self, containers: list[Object], resource: Resource) -> list[Amount]:
        requests: list[Amount] = []
        for container in containers:
            size = self.sizes.get((container["name"], resource))
            requests.append(size.parameter if size else request_of(container, resource))
        return requests


def _terms(amounts: list[Amount]) -> tuple[Amount, ...]:
    """The parameters among the amounts, and then the sum of the numbers unless that is 0."""
    parameters = [name for name in amounts if isinstance(name, str)]
    constant = sum(number for number in amounts if isinstance(number, int))
    return (*parameters, constant) if constant else tuple(parameters)
