"""Which requests of a pod are tuned, over what ranges, and what the pod then reserves.

Amounts are in millicores or MiB. An expression is Jinja2 for such an amount in a trial.

The request is the cost, and the limit is what kills. So a limit stays unless the user says that the
load covers everything, or the pod is Guaranteed and production's evidence supports a lower one. In
any other pod a lower limit would save nothing.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from kubetrial.spec import Parameter
from kubetrial.spec.cost import Amount
from kubetrial.spec.experiment import Floor
from kubetrial.spec.objects import Object, all_containers, dig, is_sidecar
from kubetrial.spec.space import ParameterRole, SizedContainer
from kubetrial.workloads import limits
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import floor_of, with_headroom
from kubetrial.workloads.reservation import (
    RESOURCES,
    SUFFIXES,
    Reservation,
    Resource,
    amount,
    is_guaranteed,
    limit_of,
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
        step = self.step if 1 < self.step <= self.high - self.low else None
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
        high = low + max(self.high - low, 0) // self.step * self.step
        return replace(self, low=low, high=max(high, self.baseline))


@dataclass(frozen=True)
class Size:
    """One request that a trial sets, and what becomes of its limit."""

    container: str
    resource: Resource
    expression: str
    today: int
    limit: int
    """Today's, or 0 if there is none."""
    parameter: str = ""
    """The parameter that gives the request. An init container's has none, and follows others."""

    keeps_limit: bool = True
    """Whether the limit, and any heap, stay. Otherwise they keep their ratio to the request."""
    seen: int = 0
    """What the live pods used, if it is their evidence that lets the limit fall."""

    @property
    def sets_limit(self) -> bool:
        """A limit that is kept still has to rise with a request that is as high today."""
        if self.keeps_limit:
            return bool(self.parameter) and self.limit == self.today
        return self.limit > 0

    @property
    def limit_expression(self) -> str:
        """For the limit, or the request if there is none."""
        if self.keeps_limit and self.limit:
            return f"([{self.expression}, {self.limit}] | max)"
        if self.limit in (0, self.today):
            return self.expression
        return f"{self.expression} * {self.limit} // {self.today}"


class PodSizing:
    """The parameters for a pod's requests, and the sizes that they give its containers."""

    def __init__(
        self, workload: Workload, main: str, options: WorkloadOptions, floors: Sequence[Floor]
    ) -> None:
        self._workload, self._main, self._options = workload, main, options
        self.spec = admitted_spec(workload)
        self.guaranteed = is_guaranteed(self.spec)
        self._floors = floors
        self.ranges: dict[str, Range] = {}
        self.sizes: dict[tuple[str, Resource], Size] = {}
        self.warnings: list[str] = []
        template = workload.template["spec"]
        own = {c["name"] for c in all_containers(template)}
        wanted = {main} if options.container else own
        tuned = [container for container in next(stages(self.spec)) if container["name"] in wanted]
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
        workload = "" if self._workload.ref.kind in BATCH_KINDS else self._workload.ref.name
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

    def floor_of(self, container: str, resource: Resource) -> Floor | None:
        return floor_of(self._floors, self.spec, container, resource)

    def keep_above_live_use(
        self, unneeded_mib: Mapping[str, float], *, cpu_is_shared_out: bool = False
    ) -> None:
        """Raise the ranges so that no request falls below what the live pods needed, or today's.

        `unneeded_mib` is, by container, the part of its peak that other runtime settings may free.
        If the main container's `cpu_is_shared_out`, its trials bear production's whole peak, and
        what one live pod used only shows how many pods the HPA ran.
        """
        for size in self.sizes.values():
            floor = self.floor_of(size.container, size.resource)
            if floor is None or not size.parameter:
                continue
            if cpu_is_shared_out and size.parameter == self.parameter(self._main, "cpu"):
                continue
            needed: float = floor.used
            if size.resource == "memory":
                sharing = unneeded_mib if size.container == POD else [size.container]
                needed -= sum(unneeded_mib.get(name, 0) for name in sharing)
            least = size.today if floor.exhausted else with_headroom(needed, self._options.headroom)
            self.ranges[size.parameter] = self.ranges[size.parameter].from_at_least(least)

    def keep_at_least_today(self, resource: Resource) -> None:
        for size in self.sizes.values():
            if size.parameter and size.resource == resource:
                self.ranges[size.parameter] = self.ranges[size.parameter].from_at_least(size.today)

    def serving_requests(self, resource: Resource) -> tuple[Amount, ...]:
        """The amounts that add up to what the serving containers request."""
        if pod := self.sizes.get((POD, resource)):
            return (pod.parameter,)
        return _terms(self._requests(next(stages(self.spec)), resource))

    def serving_total(self, resource: Resource) -> tuple[str, int]:
        """An expression for what the serving containers request together, and today's amount."""
        terms = self.serving_requests(resource)
        today = sum(self.ranges[t].baseline if isinstance(t, str) else t for t in terms)
        return f"({_expression(terms)})", today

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

    def least_reserved(self) -> Reservation:
        """What the scheduler would reserve with every parameter at the bottom of its range."""

        def least(term: Amount) -> int:
            return self.ranges[term].low if isinstance(term, str) else term

        amounts = []
        for resource in RESOURCES:
            amounts.append(max(sum(map(least, terms)) for terms in self.reserved(resource)))
        return Reservation(*amounts)

    def _add(self, name: str, holder: Object, resource: Resource) -> None:
        request, limit = request_of(holder, resource), limit_of(holder, resource)
        rules = limits.allowed(self._workload, resource, "Container" if name else "Pod")
        floor = self.floor_of(name, resource)
        live_need = with_headroom(floor.used, self._options.headroom) if floor else 0
        today = request or int(min(max(_ASSUMED[resource], live_need, rules.least), rules.most))
        if not request:
            self.warnings.append(
                f"container {name} requests no {resource}, "
                f"so the baseline of {today}{SUFFIXES[resource]} is a guess"
            )
        parameter, step = self.parameter(name, resource), _STEPS[resource]
        size = Size(name, resource, f"values.{parameter}", today, limit, parameter)
        if self._options.lower_limits:
            size, least_for_limit = replace(size, keeps_limit=False), 0.0
        elif self.guaranteed and floor and floor.limit is not None:
            size = replace(size, keeps_limit=False, seen=max(floor.used, 1))
            least_for_limit = floor.limit
        elif self.guaranteed:
            least_for_limit = today
        else:
            least_for_limit = limit / rules.ratio
        self.sizes[name, resource] = size

        least = max(rules.least, least_for_limit, self._least(size))
        lowest = Range(0, 0, today, step).from_at_least(least).low
        highest = self._most(size, holder, rules.most)
        high = max(lowest + int((highest - lowest) // step) * step, today)
        self.ranges[parameter] = Range(lowest, high, today, step)

    def _least(self, size: Size) -> float:
        """A pod needs at least what its containers ask for, and what a LimitRange asks of pods."""
        resource = size.resource
        least: list[float] = [_LEAST[resource]]
        if size.container in (POD, self._main):
            least.append(limits.allowed(self._workload, resource, "Pod").least)
        for stage in stages(self.spec) if size.container == POD else ():
            least.append(sum(request_of(container, resource) for container in stage))
            if size.limit and not size.keeps_limit:
                largest = max(limit_of(container, resource) for container in stage)
                least.append(math.ceil(largest * size.today / size.limit))
        return max(least)

    def _most(self, size: Size, holder: Object, most_allowed: float) -> float:
        resource = size.resource
        of_pods = limits.allowed(self._workload, resource, "Pod").most
        if min(of_pods, limits.quota(self._workload, resource)) < math.inf:
            return size.today  # more might not be admitted
        if size.limit and not size.sets_limit:
            limit = amount(resource, dig(holder, "resources", "limits", resource), math.floor)
            return min(1.5 * size.today, limit)
        return min(1.5 * size.today, most_allowed * size.today / (size.limit or size.today))

    def _follow(self, init: Object, resource: Resource) -> None:
        """Keep an init container at or below the containers, or the node would reserve no less."""
        name, today, limit = init["name"], request_of(init, resource), limit_of(init, resource)
        containers, keeps_limit = self.spec["containers"], not self._options.lower_limits
        ratio = limits.allowed(self._workload, resource, "Container").ratio
        if today > sum(request_of(container, resource) for container in containers):
            self.warnings.append(
                f"init container {name} requests more {resource} than the containers, and the node "
                "reserves the larger amount; lower it yourself if it needs less"
            )
        elif keeps_limit and limit and (self.guaranteed or ratio < math.inf):
            return  # Its request cannot fall without its limit, of which no evidence is read.
        elif today:
            total = _expression(_terms(self._requests(containers, resource)))
            expression = f"([{today}, {total}] | min)"
            self.sizes[name, resource] = Size(
                name, resource, expression, today, limit, keeps_limit=keeps_limit
            )

    def _requests(self, containers: list[Object], resource: Resource) -> list[Amount]:
        requests: list[Amount] = []
        for container in containers:
            size = self.sizes.get((container["name"], resource))
            requests.append(size.parameter if size else request_of(container, resource))
        return requests


def _expression(terms: tuple[Amount, ...]) -> str:
    return " + ".join(f"values.{term}" if isinstance(term, str) else str(term) for term in terms)


def _terms(amounts: list[Amount]) -> tuple[Amount, ...]:
    """The parameters among the amounts, and then the sum of the numbers unless that is 0."""
    parameters = [name for name in amounts if isinstance(name, str)]
    constant = sum(number for number in amounts if isinstance(number, int))
    return (*parameters, constant) if constant else tuple(parameters)
