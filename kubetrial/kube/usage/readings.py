"""What every source of usage gives, and the pure judgements that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from kubetrial.errors import KubetrialError
from kubetrial.spec.objects import Object
from kubetrial.spec.usage import MIB

_FEWEST_SAMPLES = 5
_LEAST_GROWTH = 1 * MIB
_LEAST_GROWTH_SHARE = 0.01
_SHORTEST_FOR_CREEP, _SHORTEST_LOOK_BACK = 20.0, 15.0  # seconds
_LEAST_CREEP, _LEAST_CREEP_SHARE = 1 * MIB, 0.002  # a minute


class UsageUnavailable(KubetrialError):
    """A source of usage gave nothing. The message says why."""


class ContainerKey(NamedTuple):
    """Names one container of one pod."""

    namespace: str
    pod: str
    container: str

    @classmethod
    def of(cls, pod: Object, container: str) -> Self:
        return cls(pod["metadata"]["namespace"], pod["metadata"]["name"], container)


@dataclass(frozen=True)
class UsageReading:
    """What one container used over a stretch of time, as far as the source can tell."""

    cpu_millicores: float | None = None
    peak_memory_mib: float | None = None
    throttled_share: float | None = None
    memory_growth_mib_per_minute: float | None = None
    memory_creep_mib_per_minute: float | None = None
    peak_is_sampled: bool = False
    """Whether the peak is only the highest of some samples, between which it may have been more."""
    peak_with_cache_mib: float | None = None
    """The kernel's record of memory and page cache together. The true peak was no higher."""
    oom_killed: bool = False
    received_bytes: float | None = None
    """What its pod received from the network, without the packets' headers."""


def highest(readings: Sequence[UsageReading]) -> UsageReading:
    """The most of each figure in several readings of one container, as from its several pods.

    The peak counts as sampled only if the kernel recorded none of them.
    """

    def most(values: Iterable[float | None]) -> float | None:
        return max((value for value in values if value is not None), default=None)

    return UsageReading(
        cpu_millicores=most(reading.cpu_millicores for reading in readings),
        peak_memory_mib=most(reading.peak_memory_mib for reading in readings),
        throttled_share=most(reading.throttled_share for reading in readings),
        peak_is_sampled=all(reading.peak_is_sampled for reading in readings),
        peak_with_cache_mib=most(reading.peak_with_cache_mib for reading in readings),
        oom_killed=any(reading.oom_killed for reading in readings),
    )


def memory_growth(samples: Sequence[tuple[float, float]], start: float, end: float) -> float | None:
    """MiB a minute by which (time, bytes) samples still rose at `end`. None if they are too few.

    Memory is climbing if each of the last two quarters of the time set a clear new high. Highs
    ignore a garbage collector's sawtooth, and asking for two ignores a single step. A rise that
    halves from one quarter to the next is levelling off, as a runtime's does when it warms up.
    """
    within = [(time, used) for time, used in samples if start <= time <= end]
    quarter = (end - start) / 4
    if len(within) < _FEWEST_SAMPLES or within[0][0] > end - 2 * quarter:
        return None
    half, most, whole = (
        max(used for time, used in within if time <= end - left * quarter) for left in (2, 1, 0)
    )
    clear = max(_LEAST_GROWTH, _LEAST_GROWTH_SHARE * whole)
    if most - half < clear or whole - most < max(clear, (most - half) / 2):
        return 0.0
    return (whole - most) / MIB / quarter * 60


def memory_creep(samples: Sequence[tuple[float, float]], start: float, end: float) -> float | None:
    """MiB a minute by which the high of (time, bytes) samples rose in the last third of the time.

    Unlike `memory_growth`, it catches a slow leak, at the price of also catching a warm-up. Only a
    longer run tells those apart. It is None for a time so short that a slow leak would not show.
    """
    within = [(time, used) for time, used in samples if start <= time <= end]
    look_back = min((end - start) / 2, max((end - start) / 3, _SHORTEST_LOOK_BACK))
    before = [used for time, used in within if time <= end - look_back]
    if end - start < _SHORTEST_FOR_CREEP or not 0 < len(before) < len(within):
        return None
    high = max(used for _, used in within)
    per_minute = (high - max(before)) / look_back * 60
    return per_minute / MIB if per_minute >= max(_LEAST_CREEP, _LEAST_CREEP_SHARE * high) else 0.0
