"""Usage from a Prometheus that scrapes cAdvisor, in three queries for any number of containers.

Its memory is the working set, which includes page cache that was recently used.
"""

import json
import math
from collections.abc import Callable, Collection
from urllib.parse import urlencode

from kubetrial.kube.usage.readings import ContainerKey, UsageReading, UsageUnavailable
from kubetrial.metrics import Reply, Unreachable
from kubetrial.redaction import redact
from kubetrial.spec.usage import MIB

_BY = "by (namespace, pod, container)"
_STEP = 300


def read(
    get: Callable[[str], Reply],
    url: str,
    namespaces: Collection[str],
    seconds: float,
    end: float | None = None,
    percentile: float | None = None,
) -> dict[ContainerKey, UsageReading]:
    """Usage over the `seconds` up to `end`, by default now. No namespaces means all.

    CPU is the mean, or a `percentile` from 0 to 1 of its five-minute means.
    """
    labels = 'container!="",container!="POD"'
    if namespaces:
        labels += f",namespace=~{json.dumps('|'.join(sorted(namespaces)))}"
    span = max(round(seconds), 1)

    def over(name: str, length: int = span) -> str:
        return f"container_{name}{{{labels}}}[{length}s]"

    def ask(query: str) -> dict[ContainerKey, float]:
        when = {} if end is None else {"time": f"{end:.3f}"}
        return _values(get, url, urlencode({"query": query, **when}))

    rate = f"rate({over('cpu_usage_seconds_total')})"
    if percentile is not None and span > _STEP:
        rate = f"rate({over('cpu_usage_seconds_total', _STEP)})"
        rate = f"quantile_over_time({percentile}, {rate}[{span}s:{_STEP}s])"
    cpu = ask(f"1000 * max {_BY} ({rate})")
    memory = ask(f"max {_BY} (max_over_time({over('memory_working_set_bytes')})) / {MIB}")
    throttled = ask(
        f"sum {_BY} (increase({over('cpu_cfs_throttled_periods_total')}))"
        f" / sum {_BY} (increase({over('cpu_cfs_periods_total')}))"
    )
    return {
        key: UsageReading(cpu.get(key), memory.get(key), throttled.get(key)) for key in cpu | memory
    }


def _values(get: Callable[[str], Reply], url: str, query: str) -> dict[ContainerKey, float]:
    try:
        reply = get(f"{url.rstrip('/')}/api/v1/query?{query}")
    except Unreachable as error:
        raise UsageUnavailable(redact(f"cannot reach Prometheus at {url}: {error}")) from error
    try:
        found = {
            ContainerKey(*(one["metric"].get(name, "") for name in ContainerKey._fields)): float(
                one["value"][1]
            )
            for one in json.loads(reply.body)["data"]["result"]
        }
    except (ValueError, LookupError, TypeError) as error:
        said = " ".join(reply.body[:200].decode(errors="replace").split())
        raise UsageUnavailable(
            redact(f"{url} did not answer as Prometheus does, but with {reply.status}: {said}")
        ) from error
    return {key: value for key, value in found.items() if math.isfinite(value)}
