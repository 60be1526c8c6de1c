"""How much of production's traffic a replay reproduced, and what that means for its answer.

A request is reproduced if it was sent, and was answered with a status like the logged one. The
load is the same in every trial, so the baseline's runs speak for all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from kubetrial.search.observations import Observation
from kubetrial.spec import Experiment
from kubetrial.spec.load_report import LoadReport
from kubetrial.spec.logged_traffic import LoggedRoute, LoggedTraffic, name_in_tour

LEAST_SHARE_OF_REQUESTS = 0.8
"""The share of routes has no such bound. Most services have many that are seldom used, whose memory
shows in the live pods' peak, and a verdict names those that it misses in any case."""

_MOST_ROUTES_NAMED = 8
_REASONS = {
    "OpenSandbox": "writes are sent only to a closed sandbox, with no --allow or --live",
    "NoBody": "no body is known, which --openapi or a HAR would give",
    "Stream": "WebSockets are not replayed",
    None: "the statuses were unlike the log's, as when a write cannot be repeated, or a login from "
    "--header is missing",
}


class _Outcome(NamedTuple):
    route: LoggedRoute
    share: float
    """Of its requests, those that were reproduced."""


@dataclass(frozen=True)
class Likeness:
    """What became of each logged route."""

    outcomes: Sequence[_Outcome]

    @classmethod
    def expected(cls, traffic: LoggedTraffic) -> Self:
        """The most that can be hoped for, before any request is sent."""
        return cls([_Outcome(route, float(route.omitted is None)) for route in traffic.routes])

    @classmethod
    def measured(cls, traffic: LoggedTraffic, reports: Sequence[LoadReport]) -> Self:
        return cls([_Outcome(route, _share_alike(route, reports)) for route in traffic.routes])

    @property
    def share_of_requests(self) -> float:
        total = sum(route.requests for route, _ in self.outcomes)
        return sum(route.requests * share for route, share in self.outcomes) / total

    @property
    def missing(self) -> list[LoggedRoute]:
        """The routes that were mostly not reproduced, the busiest first."""
        routes = [route for route, share in self.outcomes if share <= 0.5]
        return sorted(routes, key=lambda route: -route.requests)

    @property
    def is_enough(self) -> bool:
        return self.share_of_requests >= LEAST_SHARE_OF_REQUESTS

    @property
    def shares(self) -> str:
        """Rounded down, so that a share never seems to be whole or enough when it is not."""
        percent, routes = int(100 * self.share_of_requests + 1e-9), len(self.outcomes)
        return (
            f"{percent}% of the log's requests, and {routes - len(self.missing)} of its "
            f"{routes} routes"
        )

    @property
    def gaps(self) -> list[str]:
        """For each reason why routes are missing, a sentence that names them."""
        sentences = []
        for omitted, reason in _REASONS.items():
            names = [route.name for route in self._to_blame() if route.omitted == omitted]
            if len(names) > _MOST_ROUTES_NAMED:
                names[_MOST_ROUTES_NAMED:] = [f"{len(names) - _MOST_ROUTES_NAMED} more"]
            if names:
                sentences.append(f"The replay misses {', '.join(names)}: {reason}.")
        return sentences

    @property
    def doubt(self) -> str:
        """Why the replay proves nothing, or an empty text if it is like enough."""
        if self.is_enough:
            return ""
        needed = (
            f"The replay reproduces only {self.shares}, where a proof takes "
            f"{LEAST_SHARE_OF_REQUESTS:.0%} of the requests."
        )
        return " ".join([needed, *self.gaps])

    def _to_blame(self) -> list[LoggedRoute]:
        """The missing routes. If too little is reproduced, those that miss too much count too."""
        if self.is_enough:
            return self.missing
        partly = [route for route, share in self.outcomes if 0.5 < share < LEAST_SHARE_OF_REQUESTS]
        return self.missing + partly


def unlike_the_log(experiment: Experiment, trials: Sequence[Observation]) -> str:
    """The doubt that the baseline's runs of a replay cast on any answer, if they cast one."""
    traffic = experiment.spec.scope.traffic
    if traffic is None:
        return ""
    reports = [t.load for t in trials if t.load and t.assignments == experiment.baseline]
    return Likeness.measured(traffic, reports).doubt


def _share_alike(route: LoggedRoute, reports: Sequence[LoadReport]) -> float:
    """A route too rare to be among the measured requests is judged by its heaviest ones."""
    for name in () if route.omitted else (route.name, name_in_tour(route.name)):
        seen = [report.routes[name] for report in reports if name in report.routes]
        if requests := sum(each.requests for each in seen):
            return 1 - sum(each.failed for each in seen) / requests
    return 0.0
