"""The physics of the synthetic workloads: queues, throttled CPUs, memory pressure and caches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def pick(column: Array, **table: float) -> Array:
    return np.select([column == key for key in table], list(table.values()))


def queue(service: Array | float, rate: Array | float, servers: Array) -> Array:
    """M/M/c response time (Sakasegawa's approximation), growing linearly once saturated."""
    load = rate * service / 1000 / servers
    rho = np.minimum(load, 0.9)
    wait = rho ** (np.sqrt(2 * (servers + 1)) - 1) / (servers * (1 - rho))
    return np.asarray(service * (1 + wait) * (1 + 4 * (load - rho)))


def cpu_time(work: Array | float, rate: Array | float, millicores: Array) -> Array:
    """Response time of `work` CPU milliseconds, throttled below one core, contended above."""
    cores = np.maximum(millicores / 1000, 1)
    return queue(work * np.maximum(1000 / millicores, 1) * (0.75 + 0.25 * cores), rate, cores)


def pressure(used: Array | float, limit: Array) -> Array:
    """Slowdown from page reclaim as memory use nears the limit."""
    return np.asarray(1 + 0.6 * np.minimum(used / limit, 1) ** 4)


def miss_ratio(cache: Array, working_set: float) -> Array:
    """Miss ratio of an LRU cache under skewed access."""
    return np.asarray(1 - 0.99 * np.clip(cache / working_set, 0, 1) ** 0.35)
