"""Reading a workload's last days, minute by minute, from a log and from a real Prometheus."""

import pytest

from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.usage import prometheus
from kubetrial.spec.objects import Ref
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions
from kubetrial.workloads.traffic import cpu_week, logged_week
from tests.support.history import Container, prometheus_with

DAY = 86400


def test_minutes_that_a_log_lacks_had_no_requests():
    week = logged_week(dict.fromkeys(range(DAY, 2 * DAY + 1, 120), 5), 10, 0)
    assert (week.start, len(week.requests)) == (DAY, 1441)
    assert week.requests[:4] == [5, 0, 5, 0]


@pytest.mark.parametrize(
    "minutes", [[], range(0, DAY // 2, 60), [*range(0, 3600, 60), *range(DAY, DAY + 3600, 60)]]
)
def test_a_log_of_less_than_a_day_is_no_week(minutes):
    assert logged_week(dict.fromkeys(minutes, 5), 10, 0) is None


def test_a_stray_line_from_long_ago_does_not_stretch_the_week():
    week = logged_week(dict.fromkeys([0, *range(99 * DAY, 100 * DAY, 60)], 5), 10, 0)
    assert len(week.requests) == 1440


def history():
    """Two pods, a third for one busy hour, and a replacement that burns CPU while it starts."""

    def share(hours_ago):
        return 0.3 if 5 <= hours_ago <= 6 else 0.1

    def starting(hours_ago):
        return 2 if hours_ago > 9.96 else share(hours_ago)

    day = {"hours_ago": (25, 0)}
    return [
        Container("shop", "web-456789bcdf-bbbbb", share, 50, **day),
        Container("shop", "web-456789bcdf-bbbbb", 0.01, 50, name="proxy", **day),
        Container("shop", "web-456789bcdf-ccccc", share, 50, hours_ago=(25, 10)),
        Container("shop", "web-456789bcdf-ddddd", starting, 50, hours_ago=(10, 0)),
        Container("shop", "web-456789bcdf-fffff", 0.3, 50, hours_ago=(6, 5)),
        Container("shop", "web-admin-456789bcdf-bbbbb", 5, 50, **day),
        Container("other", "web-456789bcdf-bbbbb", 5, 50, **day),
        Container("shop", "new-456789bcdf-bbbbb", 1, 50, hours_ago=(20, 0)),
    ]


def test_a_week_of_cpu_is_the_sum_of_the_workloads_own_pods_without_their_start_up(kube):
    def week_of(name):
        listed = ListedWorkload(Ref("apps/v1", "Deployment", "shop", name), {}, 2)
        return cpu_week(prometheus.connect(api, url), listed, HistoryOptions())

    with connected(Kubeconfig.load()) as api, prometheus_with(history()) as url:
        week, too_short = week_of("web"), week_of("new")

    assert too_short is None
    assert len(week.millicores) == pytest.approx(25 * 60, abs=10)
    busy, before_busy = -round(5.5 * 60), slice(-7 * 60)
    assert (week.millicores[0], week.pods[0]) == (pytest.approx(210), 2)
    assert (week.millicores[busy], week.pods[busy]) == (pytest.approx(910), 3)
    assert round(max(week.millicores[before_busy])) <= 310
    assert week.peak_millicores == pytest.approx({"web": 900, "proxy": 10})
