"""What a load saw in one trial: each route's latencies and answers, and what failed.

A load prints it as one line, `load_report=` and its JSON, and it is stored with the trial. Later
trials are compared with the baseline's. It holds counts and forms, never an answer's data.
"""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.alias_generators import to_camel

from kubetrial.spec.base import Model

LoadComparison = Literal["slowRoutes", "slowTail", "unlikeAnswers"]
"""The queries of a `load` metric."""
Histogram = tuple[tuple[PositiveFloat, PositiveInt], ...]
"""Pairs of a latency in milliseconds and the number of requests that took about as long."""


class Slowdown(Model):
    """How much slower than the baseline's a latency may be. The widest of these limits counts."""

    percent: float = Field(50, ge=0)
    """As a share of the baseline's latency."""
    milliseconds: float = Field(5, ge=0)
    """On top of the baseline's latency, as quick requests vary by more than their share."""
    up_to_milliseconds: float = Field(0, ge=0)
    """A latency that is good enough, whatever the baseline's."""

    def limit(self, baseline: float) -> float:
        """The most milliseconds that are allowed where the baseline took so many."""
        room = max(baseline * self.percent / 100, self.milliseconds)
        return max(baseline + room, self.up_to_milliseconds)


class _Stored(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Answer(_Stored):
    """One kind of successful HTTP answer, and how often a route gave it."""

    status: int
    media_type: str = ""
    shape: str = ""
    """The form of a short body, such as a JSON object's keys. It is empty if that is unknown."""
    size: int | None = None
    """The binary logarithm of the body's length, rounded down."""
    redirect: str = ""
    """The path to which the request was sent on, whether or not the load followed."""
    count: PositiveInt = 1


class Route(_Stored):
    """The requests that have one name, which by default is their method and path."""

    requests: NonNegativeInt = 0
    failed: NonNegativeInt = 0
    latencies: Histogram = ()
    answers: tuple[Answer, ...] = ()


class LoadWindow(_Stored):
    """The requests that ended in a short stretch of the run. One with none is left out."""

    start: float
    """In seconds since the epoch, by the clock of the load's node."""
    seconds: float = 1
    requests: NonNegativeInt = 0
    failed: NonNegativeInt = 0
    """The most of its failed requests, its failed checks and its exceptions."""
    latencies: Histogram = ()


class LoadReport(_Stored):
    """One run of a load, without its warm-up, its setup and its teardown."""

    routes: dict[str, Route] = {}
    failures: dict[str, PositiveInt] = {}
    """How often each thing went wrong, such as a status from a route, a check or an exception."""
    crossed_thresholds: tuple[str, ...] = ()
    windows: tuple[LoadWindow, ...] = ()
    """In order. Each lasts a second, or in a long run as many as keep them to 300."""
    sent_bytes: NonNegativeInt = 0
    """How much the load sent, at the least."""
    times_replies: bool = True
    """False if it had no way to tell how long replies took, as with WebSocket messages."""

    @property
    def requests(self) -> int:
        return sum(route.requests for route in self.routes.values())

    @property
    def latencies(self) -> Histogram:
        return tuple(pair for route in self.routes.values() for pair in route.latencies)


def percentile(latencies: Histogram, share: float) -> float:
    """The latency that this share of the requests kept to, or 0 if there were none."""
    left = math.ceil(share * sum(count for _, count in latencies))
    for milliseconds, count in sorted(latencies):
        left -= count
        if left <= 0:
            return milliseconds
    return 0.0
