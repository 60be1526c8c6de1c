"""How long a soak repeats its load. `search/memory_growth.py` judges what it measured."""

from collections.abc import Callable
from datetime import timedelta

from kubetrial.files.templates import Window

_SHORTEST = 90.0  # seconds; in less, memory that grows in steps might seem level
_RECENT = (timedelta(seconds=90), timedelta(seconds=270))
"""Memory is judged by a window's last third, so these windows show pauses of 30 s and of 90 s.

The short one sees a pause that has just begun, and the long one is not misled by a small rise.
"""
_OVERTIME = 1.5
"""At this multiple of a soak's time, the last third is just the time that was added."""


def soak(
    window: Window,
    allowed: float,
    repeat: Callable[[Window], Window],
    is_climbing: Callable[[Window], bool],
) -> Window:
    """Repeat a load that has run for `window`, until memory is level or `allowed` seconds are up.

    A garbage collector can let memory climb for most of that time and then hold it, too late for
    it to count as level. It also makes a leak pause. Only more time tells the two apart, so memory
    that has paused when the time is up is followed for half as long again.
    """
    while window.seconds < allowed:
        if window.seconds >= _SHORTEST and not is_climbing(window):
            return window
        window = repeat(window)

    recent = [Window(max(window.start, window.end - length), window.end) for length in _RECENT]
    if is_climbing(window) and not all(map(is_climbing, recent)):
        while window.seconds < _OVERTIME * allowed:
            window = repeat(window)
    return window
