"""Which axes of the search space are a pod's CPU, memory and replicas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from kubetrial.search.axis import Axis


@dataclass(frozen=True)
class ResourceAxes:
    """Lists the axes that are resources, by index."""

    cpu: tuple[int, ...]
    memory: tuple[int, ...]
    replicas: tuple[int, ...]
    replicas_of: dict[int, int]
    """For CPU and memory, the axis of the replicas that multiply it, if there is one."""
    share_of: dict[int, int]
    """For a heap's share, the axis of the memory that it is a share of."""

    @classmethod
    def among(cls, axes: Sequence[Axis], measured: Mapping[str, str]) -> Self:
        """`measured` gives the resource of each parameter for which usage has been told."""
        amounts = {
            i: axis.parameter for i, axis in enumerate(axes) if axis.ordered and axis.low >= 0
        }
        index_of = {parameter.name: index for index, parameter in amounts.items()}
        roles = {index: measured.get(p.name, p.role) for index, p in amounts.items()}

        replicas_of, share_of = {}, {}
        for index, parameter in amounts.items():
            if parameter.replicas_parameter in index_of:
                replicas_of[index] = index_of[parameter.replicas_parameter]
            if parameter.memory_parameter in index_of:
                share_of[index] = index_of[parameter.memory_parameter]

        def having(role: str) -> tuple[int, ...]:
            return tuple(index for index in amounts if roles[index] == role)

        return cls(having("cpu"), having("memory"), having("replicas"), replicas_of, share_of)

    @property
    def all(self) -> list[int]:
        return sorted({*self.cpu, *self.memory, *self.replicas})
