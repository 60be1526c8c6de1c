"""When a soak ends, and whether memory then counts as climbing."""

from datetime import UTC, datetime, timedelta

import pytest

from kubetrial.files.templates import Window
from kubetrial.kube.usage.readings import memory_creep
from kubetrial.spec.usage import MIB
from kubetrial.trials.cluster.trial.soak import soak

START = datetime(2026, 1, 1, tzinfo=UTC)
LOAD = timedelta(seconds=30)


def soaked(mib, allowed=600):
    """The soak's seconds, and whether `mib`, a function of the second, climbs at its end."""
    samples = [(second, mib(second) * MIB) for second in range(2 * allowed)]

    def is_climbing(window):
        start, end = ((time - START).total_seconds() for time in (window.start, window.end))
        return bool(memory_creep(samples, start, end))

    def repeat(window):
        return Window(window.start, window.end + LOAD)

    window = soak(Window(START, START + LOAD), allowed, repeat, is_climbing)
    return window.seconds, is_climbing(window)


def collected(second):
    """As Node keeps sessions of two minutes: its collector lets memory climb for eight."""
    return 12 + min(second, 480) / 5


@pytest.mark.parametrize(
    ("mib", "seconds", "climbs"),
    [
        (lambda t: 50, 90, False),
        (lambda t: 50 + min(t, 120) / 5, 180, False),
        (lambda t: 50 + t / 20, 600, True),
        (collected, 900, False),
        (lambda t: collected(t) + (t > 590), 900, False),
        (lambda t: 12 + min(t, 560) / 5, 900, False),
        (lambda t: collected(t) + 13 * (t > 750), 900, True),
    ],
    ids=[
        "flat",
        "levels off early",
        "steady leak",
        "levels off late",
        "levels off late, but for a small rise",
        "levels off just in time",
        "leak that pauses late",
    ],
)
def test_a_soak_lasts_until_it_can_tell_whether_memory_climbs(mib, seconds, climbs):
    assert soaked(mib) == (seconds, climbs)


def test_a_short_soak_is_not_prolonged():
    assert soaked(lambda t: 50 + t, allowed=60) == (60, True)
