"""When a replay is like enough to production for its answer to count."""

import pytest

from kubetrial.search.likeness import Likeness
from kubetrial.spec.load_report import LoadReport, Route
from kubetrial.spec.logged_traffic import LoggedRoute, LoggedTraffic, name_in_tour

TRAFFIC = LoggedTraffic(
    routes=(
        LoggedRoute(name="GET /products/{id}", requests=899),
        LoggedRoute(name="POST /orders", requests=100, omitted="NoBody"),
        LoggedRoute(name="GET /export", requests=1),
    )
)


def likeness(products_failed, export_failed=0):
    routes = {
        "GET /products/{id}": Route(requests=100, failed=products_failed),
        name_in_tour("GET /export"): Route(requests=1, failed=export_failed),
    }
    return Likeness.measured(TRAFFIC, [LoadReport(routes=routes)])


def test_missing_routes_are_named_although_enough_is_reproduced():
    enough = likeness(0, export_failed=1)

    assert enough.shares == "89% of the log's requests, and 1 of its 3 routes"
    assert not enough.doubt
    assert [gap.partition(":")[0] for gap in enough.gaps] == [
        "The replay misses POST /orders",
        "The replay misses GET /export",
    ]


@pytest.mark.parametrize(("failed", "is_enough"), [(11, True), (12, False)])
def test_it_takes_four_requests_in_five(failed, is_enough):
    assert bool(likeness(failed).doubt) != is_enough


def test_the_doubt_names_a_route_that_is_only_partly_reproduced():
    assert "misses GET /products/{id}: the statuses" in likeness(30).doubt


def test_nothing_is_reproduced_without_a_report():
    assert Likeness.measured(TRAFFIC, []).share_of_requests == 0
