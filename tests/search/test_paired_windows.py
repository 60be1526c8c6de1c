"""What many short windows of pods side by side do and do not show."""

import numpy as np
import pytest

from kubetrial.search.paired_windows import SideBySide, compare_windows

pytestmark = pytest.mark.filterwarnings("error")


def a_fifth_slower(control):
    return 1.2 * control


def pod(rng, machine, *, luck=0.03, correlation=0.5):
    noise = [rng.normal(0, 0.08)]
    for _ in machine[1:]:
        noise.append(correlation * noise[-1] + rng.normal(0, 0.08 * np.sqrt(1 - correlation**2)))
    return machine * np.exp(rng.normal(0, luck) + np.array(noise))


def group(rng, slowdown, *, windows=30, candidates=1, **noise):
    """Pods on a machine whose speed varies threefold."""
    machine = rng.uniform(10, 30, windows)
    ours = [list(slowdown * pod(rng, machine, **noise)) for _ in range(candidates)]
    return SideBySide(list(pod(rng, machine, **noise)), ours)


def outcomes(make_groups):
    rng = np.random.default_rng(0)
    return [compare_windows(make_groups(rng), a_fifth_slower).outcome for _ in range(200)]


def test_an_equal_pod_holds_however_the_machine_varies():
    seen = outcomes(lambda rng: [group(rng, 1.0, windows=60)])

    assert seen.count("holds") >= 180
    assert "worse" not in seen


def test_a_much_slower_pod_is_worse():
    assert outcomes(lambda rng: [group(rng, 1.5)]).count("worse") >= 180


@pytest.mark.parametrize(
    ("groups", "shape"),
    [
        pytest.param(1, {"windows": 200}, id="many windows do not average out a pod's luck"),
        pytest.param(1, {"correlation": 0.85}, id="windows that are alike"),
        pytest.param(2, {"candidates": 3, "luck": 0.1}, id="pods that differ more than expected"),
    ],
)
def test_a_pod_right_on_its_limit_seldom_holds(groups, shape):
    seen = outcomes(lambda rng: [group(rng, 1.2, **shape) for _ in range(groups)])

    assert seen.count("holds") <= 18  # 5% of 200, and the chance in so few


def test_a_pod_that_goes_wrong_in_one_window_of_four_is_worse_though_its_mean_is_fine():
    candidate = [18.0 if window % 4 == 0 else 10.0 for window in range(40)]

    comparison = compare_windows([SideBySide([10.0] * 40, [candidate])], a_fifth_slower)

    assert comparison.margin > 0
    assert comparison.outcome == "worse"


@pytest.mark.parametrize(
    ("errors", "outcome"),
    [([0.0] * 20, "holds"), ([0.0] * 19 + [30.0], "undecided"), ([3.0, 5.0] * 10, "worse")],
)
def test_errors_are_compared_as_differences(errors, outcome):
    groups = [SideBySide([0.0] * 20, [errors])]

    assert compare_windows(groups, lambda control: control + 0.1).outcome == outcome


@pytest.mark.parametrize(("served", "outcome"), [(99.0, "holds"), (50.0, "worse")])
def test_a_limit_may_be_a_least_value(served, outcome):
    groups = [SideBySide([100.0] * 20, [[served] * 20])]

    assert compare_windows(groups, lambda c: 0.8 * c, lower_is_better=False).outcome == outcome


@pytest.mark.parametrize("windows", [0, 1, 10])
def test_a_few_windows_are_too_little_to_tell(windows):
    groups = [SideBySide([10.0] * windows, [[10.0] * windows])]

    assert compare_windows(groups, a_fifth_slower).outcome == "undecided"
