"""Tell from their names which parameters are a pod's CPU, memory and replicas.

Knowing this saves the trials that it would take to learn that less CPU is cheaper and slower. It
only ever sets a prior, so a misleading name costs some trials but not the result.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kubetrial.search.axis import Axis

_CPU, _MEMORY, _REPLICAS = "cpus?|cores", "memory", "replicas?|instances|pods"
_NOT_AN_AMOUNT = "percent|percentage|pct|ratio|fraction|target|threshold|utili[sz]ation"
_FILLER = "requests?|limits?|resources?|count|num|min|max|m|mi|mb|mib|gi|gb|gib"


@dataclass(frozen=True)
class Resources:
    """Indices of axes."""

    cpu: tuple[int, ...]
    memory: tuple[int, ...]
    replicas: tuple[int, ...]
    copies: dict[int, int]
    """For CPU and memory, the replicas that multiply it, if any do."""

    @classmethod
    def among(cls, axes: Sequence[Axis]) -> "Resources":
        names = {
            index: _words(axis.parameter.name)
            for index, axis in enumerate(axes)
            if axis.ordered and axis.low >= 0
        }
        cpu, replicas = _named(names, _CPU), _named(names, _REPLICAS)
        memory = _named(names, _MEMORY) or _named(names, "mem|ram")  # `work_mem` is no pod's
        owners = {_workload(names[index]): index for index in replicas}
        copies = {
            index: owner
            for index in cpu + memory
            if (owner := owners.get(_workload(names[index]), owners.get(()))) not in (None, index)
        }
        return cls(cpu, memory, replicas, copies)

    @property
    def all(self) -> list[int]:
        return sorted({*self.cpu, *self.memory, *self.replicas})


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _named(names: dict[int, list[str]], pattern: str) -> tuple[int, ...]:
    def has(words: list[str], pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    return tuple(i for i, w in names.items() if has(w, pattern) and not has(w, _NOT_AN_AMOUNT))


def _workload(words: list[str]) -> tuple[str, ...]:
    """What is left of a name without the words for resources: `api`, of `apiCpuLimit`."""
    generic = "|".join([_CPU, _MEMORY, "mem|ram", _REPLICAS, _FILLER])
    return tuple(word for word in words if not re.fullmatch(generic, word))
