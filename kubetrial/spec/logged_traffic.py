"""What an access log showed of production, against which a load that replays it is judged.

It holds counts and route patterns, and no URL, so it may be shown anywhere.
"""

from typing import Literal

from pydantic import Field

from kubetrial.spec.base import Model

Omission = Literal["OpenSandbox", "NoBody", "Stream"]
"""Why a load leaves a route out: it writes, its body is unknown, or it is a WebSocket."""


class LoggedRoute(Model):
    """The logged requests with one method and one pattern of path."""

    name: str
    """Such as `GET /orders/{id}`. The load gives its requests the same name."""
    requests: int = Field(gt=0)
    """How many the log has."""
    omitted: Omission | None = None
    """Why the load does not send them: `OpenSandbox`, `NoBody` or `Stream`."""


class LoggedTraffic(Model):
    """Production's requests, by route."""

    routes: tuple[LoggedRoute, ...] = Field(min_length=1)
    """Every route that the log has."""
    seconds: int = Field(default=0, ge=0)
    """The time from the log's first request to its last."""
    distinct_urls: int = Field(default=0, ge=0)
    """How many different URLs the log's GET requests have."""
    sent_urls: int = Field(default=0, ge=0)
    """How many of those a trial requests."""
    untimed_requests: int = Field(default=0, ge=0)
    """How many requests a trial sends to fill caches and warm up, which its report leaves out."""
    cpu_ms_per_request: float | None = Field(default=None, ge=0)
    """The CPU time that the live pods' main container took for a request."""
    container: str = ""
    """The name of that container."""

    @property
    def requests(self) -> int:
        return sum(route.requests for route in self.routes)


def name_in_tour(route: str) -> str:
    """The name under which a load reports a route's largest and slowest request."""
    return f"{route} (heaviest)"
