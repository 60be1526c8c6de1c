"""What the user may decide about a canary. The command line reads this file on every start."""

import math
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from kubetrial.errors import InputError
from kubetrial.workloads.options import DEFAULT_SLOWDOWN, PriceOptions

POD_PLACEHOLDER = "$pod"
_SHORTEST, _LONGEST = 10, 24 * 3600


@dataclass(frozen=True, kw_only=True)
class CanaryOptions(PriceOptions):
    """How long a canary serves, and how it is judged."""

    length: Annotated[str, Parameter(name="--for")] = "1h"
    """How long the pods serve, such as 10m or 2h (default 1h)."""
    max_slowdown: float = DEFAULT_SLOWDOWN
    """By how many percent latency may exceed the control's (default 20)."""
    container: str | None = None
    """The container that --set cpu and --set memory mean. By default the application's."""
    latency_query: str | None = None
    """PromQL for the counters of a histogram in seconds, as in job_seconds_bucket{pod="$pod"}."""
    errors_query: str | None = None
    """With --latency-query: a counter of failures, as in jobs_failed_total{pod="$pod"}."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _SHORTEST <= self.seconds <= _LONGEST:
            raise InputError(f"--for must be from {_SHORTEST}s to 24h, not {self.length}")
        if not (math.isfinite(self.max_slowdown) and self.max_slowdown >= 0):
            raise InputError(f"--max-slowdown must be 0 or more, not {self.max_slowdown}")
        if self.errors_query and not self.latency_query:
            raise InputError("--errors-query goes with --latency-query, which counts the requests")
        queries = {"--latency-query": self.latency_query, "--errors-query": self.errors_query}
        for flag, query in queries.items():
            if query is not None:
                _refuse_unless_counters(flag, query)

    @property
    def seconds(self) -> float:
        # The default is made on every start, and the parser is slow to load.
        if self.length == "1h":
            return 3600
        from kubetrial.spec.base import parse_duration

        try:
            return parse_duration(self.length)
        except ValueError as error:
            raise InputError(f"--for: {error}") from None


def _refuse_unless_counters(flag: str, query: str) -> None:
    from kubetrial.metrics.prometheus.promql import selections  # slow to import

    if POD_PLACEHOLDER not in query:
        raise InputError(
            f'{flag} must pick one pod, as in {{pod="{POD_PLACEHOLDER}"}}; '
            "put it in single quotes, or the shell takes that away"
        )
    if any(selector.reach for selector in selections(query) or ()):
        raise InputError(f"{flag} must give the counters themselves; drop rate() or increase()")
