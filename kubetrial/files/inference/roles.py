"""Infers which parameters are a pod's CPU, memory and replicas, and which metrics are costs.

Knowing this saves the trials that it would take to learn that less CPU is cheaper and slower. The
field that a parameter sets settles it. Failing that its name counts, but only if the experiment
shows it to be about pods: a program's own `cores` or `maxRam` option behaves quite differently.
"""

import re
from collections import Counter
from typing import Literal, NamedTuple

from kubetrial.files.inference.patches import Place, Write
from kubetrial.files.templates import TemplateError
from kubetrial.files.templates.engine import compile_template
from kubetrial.spec import Experiment, Metric, Parameter
from kubetrial.spec.metric import MetricRole
from kubetrial.spec.objects import parse_quantity
from kubetrial.spec.space import ParameterRole, SizedContainer
from kubetrial.spec.usage import MIB

_CPU = "cpus?|cores"
_REPLICAS = "replicas?|instances|pods"
_SHARE = "percent|percentage|pct|ratio|fraction"
_NOT_AN_AMOUNT = f"{_SHARE}|target|threshold|utili[sz]ation"
_FILLER = "requests?|limits?|resources?|count|num|min|max|m|mi|mb|mib|gi|gb|gib"
_GENERIC = f"{_CPU}|memory|mem|ram|heap|{_REPLICAS}|{_SHARE}|{_FILLER}"

_COST = re.compile(r"cost|price|spend|dollar|resource|(cpu|memory)Requests", re.IGNORECASE)
_MONTHLY_COST = re.compile(r"(monthly[-_]?)?(cost|price|spend)", re.IGNORECASE)
_POD_FIELD = re.compile(r"\b(resources|replicas|replicaCount|[mM](in|ax)Replicas)\b")


class _Sizing(NamedTuple):
    """Says that a parameter sets one request or limit."""

    resource: Literal["cpu", "memory"]
    is_request: bool
    container: SizedContainer


def of_metric(experiment: Experiment, metric: Metric) -> MetricRole:
    if metric.cost:
        return "cost" if metric.cost.runs else "monthlyCost"
    if metric.minimize and _MONTHLY_COST.fullmatch(metric.name):
        return "monthlyCost"
    # Other types' queries are left out: PromQL for a latency may well mention a `resource`.
    query = metric.query if metric.type == "kubernetes" else ""
    lower_is_better = metric.minimize if metric.optimize else metric.max is not None
    if lower_is_better and _COST.search(f"{metric.name} {query}"):
        return "cost"
    try:
        uses = compile_template(experiment.dialect, query).uses
    except TemplateError:
        return "other"
    return "startupTime" if any(use.path[:1] == ("StartupSeconds",) for use in uses) else "other"


def parameters_with_roles(
    experiment: Experiment, writes: dict[str, list[Write]]
) -> list[Parameter]:
    """All the parameters in order, each with a role and with the parameters that it goes with."""
    # A field that several parameters move says nothing about any one of them.
    movers: Counter[Place] = Counter()
    for own in writes.values():
        movers.update(write.place for write in own if write.low != write.high)
    has_memory = any("memory" in _words(name) for name in writes)

    parameters = []
    for parameter in experiment.spec.parameters:
        own = writes[parameter.name]
        if parameter.role is None:
            sized = _by_field(parameter, [write for write in own if movers[write.place] == 1])
            role = _by_name(experiment, parameter, own, has_memory)
            parameter = sized or parameter.model_copy(update={"role": role})
        parameters.append(parameter)

    stated = {parameter.name for parameter in experiment.spec.parameters if parameter.role}
    return [p if p.name in stated else _with_partner(p, parameters) for p in parameters]


def _by_field(parameter: Parameter, writes: list[Write]) -> Parameter | None:
    """The parameter as CPU or memory, if it sets requests or limits of just one of the two."""
    sizings = [sizing for sizing in map(_sizing, writes) if sizing]
    # What is used has to fit in the request, and so in any limit that follows from it.
    sizings = [sizing for sizing in sizings if sizing.is_request] or sizings
    if len({sizing.resource for sizing in sizings}) != 1:
        return None
    containers = tuple(dict.fromkeys(sizing.container for sizing in sizings))
    return parameter.model_copy(update={"role": sizings[0].resource, "containers": containers})


def _sizing(write: Write) -> _Sizing | None:
    workload, path = write.place
    match path:
        case (*_, "containers", name, "resources", _, _) if name.startswith("#"):
            container = SizedContainer(workload=workload, container=int(name[1:]))
        case (*_, "containers" | "initContainers", name, "resources", _, _):
            container = SizedContainer(workload=workload, container=name)
        case (*_, "template", "spec", "resources", _, _):
            container = SizedContainer(workload=workload, whole_pod=True)
        case ("helm", *_):
            container = SizedContainer()
        case _:
            return None
    side, resource = path[-2:]
    if side not in ("requests", "limits") or resource not in ("cpu", "memory"):
        return None

    unit = 1000 if resource == "cpu" else 1 / MIB
    try:
        at_low = float(parse_quantity(write.at_low)) * unit
        at_high = float(parse_quantity(write.at_high)) * unit
    except ValueError:
        return None
    if at_high <= at_low:
        return None
    factor = (at_high - at_low) / (float(write.high) - float(write.low))
    offset = round(at_low - factor * float(write.low), 6)
    container = container.model_copy(update={"factor": factor, "offset": offset})
    return _Sizing("cpu" if resource == "cpu" else "memory", side == "requests", container)


def _by_name(
    experiment: Experiment, parameter: Parameter, writes: list[Write], has_memory: bool
) -> ParameterRole:
    words = _words(parameter.name)
    if _has(words, _SHARE) and _has(words, "heap|ram"):
        return "heap"
    if _has(words, _NOT_AN_AMOUNT) or not _is_about_pods(experiment, parameter):
        return "other"
    if _has(words, _CPU):
        return "cpu"
    # Beside a parameter called `memory`, one such as `work_mem` is no pod's.
    if _has(words, "memory" if has_memory else "mem|ram"):
        return "memory"
    within_container = bool(writes) and all("containers" in w.place.path for w in writes)
    return "replicas" if _has(words, _REPLICAS) and not within_container else "other"


def _is_about_pods(experiment: Experiment, parameter: Parameter) -> bool:
    """Whether the experiment has a cost, or puts the parameter in a patch of a pod's size."""
    if any(metric.is_cost for metric in experiment.spec.metrics):
        return True
    patches = [patch.patch for patch in experiment.spec.patches if parameter.name in patch.patch]
    return any(map(_POD_FIELD.search, patches))


def _with_partner(parameter: Parameter, parameters: list[Parameter]) -> Parameter:
    """Pair CPU and memory with their replicas, and a heap with its memory, by their names."""
    if parameter.role in ("cpu", "memory"):
        replicas = _partner(parameter, [p for p in parameters if p.role == "replicas"])
        return parameter.model_copy(update={"replicas_parameter": replicas})
    if parameter.role == "heap":
        memories = [p for p in parameters if p.role == "memory"]
        largest = max(memories, key=lambda memory: memory.max, default=None)
        if largest is None:
            return parameter.model_copy(update={"role": "other"})
        memory = _partner(parameter, memories) or largest.name
        return parameter.model_copy(update={"memory_parameter": memory})
    return parameter


def _partner(parameter: Parameter, candidates: list[Parameter]) -> str:
    """The candidate whose name has the same owner, or else the one whose name has none."""
    by_owner = {_owner(candidate.name): candidate.name for candidate in candidates}
    return by_owner.get(_owner(parameter.name), by_owner.get((), ""))


def _owner(name: str) -> tuple[str, ...]:
    """What is left of a name without the words for resources: `api`, of `apiCpuLimit`."""
    return tuple(word for word in _words(name) if not re.fullmatch(_GENERIC, word))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _has(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)
