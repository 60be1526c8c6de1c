"""Works out which parameters are a pod's CPU, memory and replicas.

Knowing this saves the trials that it would take to learn that less CPU is cheaper and slower.
Measured usage settles it. Failing that a name counts, but only if the experiment shows the
parameter to be a resource: a program's own `cores` or `maxRam` option behaves quite differently.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubetrial.search.axis import Axis
from kubetrial.spec import Experiment, Metric

_CPU, _MEMORY, _REPLICAS = "cpus?|cores", "memory", "replicas?|instances|pods"
_SHARE = "percent|percentage|pct|ratio|fraction"
_NOT_AN_AMOUNT = f"{_SHARE}|target|threshold|utili[sz]ation"
_FILLER = "requests?|limits?|resources?|count|num|min|max|m|mi|mb|mib|gi|gb|gib"
_COST = re.compile(r"cost|price|spend|dollar|resource|(cpu|memory)Requests", re.IGNORECASE)
_POD_FIELD = re.compile(r"\b(resources|replicas|replicaCount|[mM](in|ax)Replicas)\b")


@dataclass(frozen=True)
class ResourceAxes:
    """Lists the axes that are resources, by index."""

    cpu: tuple[int, ...]
    memory: tuple[int, ...]
    replicas: tuple[int, ...]
    replicas_of: dict[int, int]
    """For CPU and memory, the axis of the replicas that multiply it, if there is one."""
    share_of: dict[int, int]
    """For a setting such as `heap_percent`, the axis of the memory that it is a share of."""

    @classmethod
    def among(
        cls, experiment: Experiment, axes: Sequence[Axis], measured: Mapping[str, str]
    ) -> "ResourceAxes":
        """`measured` gives the resource of each parameter that has usage."""
        amounts = {i: a.parameter.name for i, a in enumerate(axes) if a.ordered and a.low >= 0}
        words = {index: _words(name) for index, name in amounts.items()}
        shown = {
            index: words[index]
            for index, name in amounts.items()
            if name not in measured and (measured or _sizes_pods(experiment, name))
        }
        cpu, memory = (
            tuple(index for index, name in amounts.items() if measured.get(name) == resource)
            for resource in ("cpu", "memory")
        )
        cpu += _named(shown, _CPU)
        memory += _named(shown, _MEMORY)
        memory = memory or _named(shown, "mem|ram")  # beside a `memory`, `work_mem` is no pod's
        replicas = _named(shown, _REPLICAS)
        owners = {_workload(words[index]): index for index in replicas}
        replicas_of = {
            index: owner
            for index in cpu + memory
            if (owner := owners.get(_workload(words[index]), owners.get(()))) not in (None, index)
        }
        share_of = {
            index: max(memory, key=lambda each: axes[each].high)  # a sidecar's is the smaller
            for index in words
            if memory and _has(words[index], _SHARE) and _has(words[index], "heap|ram")
        }
        return cls(cpu, memory, replicas, replicas_of, share_of)

    @property
    def all(self) -> list[int]:
        return sorted({*self.cpu, *self.memory, *self.replicas})


def is_cost(metric: Metric) -> bool:
    """Whether the metric is named or computed as a price of resources."""
    # Other types' queries are left out: PromQL for a latency may well mention a `resource`.
    query = metric.query if metric.type == "kubernetes" else ""
    lower_is_better = metric.minimize if metric.optimize else metric.max is not None
    return lower_is_better and bool(_COST.search(f"{metric.name} {query}"))


def _sizes_pods(experiment: Experiment, name: str) -> bool:
    """Whether the experiment has a cost, or puts the parameter in a patch of a pod's size."""
    patches = [each.patch for each in experiment.spec.patches if name in each.patch]
    return any(map(is_cost, experiment.spec.metrics)) or any(map(_POD_FIELD.search, patches))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _has(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def _named(names: dict[int, list[str]], pattern: str) -> tuple[int, ...]:
    return tuple(i for i, w in names.items() if _has(w, pattern) and not _has(w, _NOT_AN_AMOUNT))


def _workload(words: list[str]) -> tuple[str, ...]:
    """What is left of a name without the words for resources: `api`, of `apiCpuLimit`."""
    generic = "|".join([_CPU, _MEMORY, "mem|ram", _REPLICAS, _FILLER])
    return tuple(word for word in words if not re.fullmatch(generic, word))
