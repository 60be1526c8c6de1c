"""Turns a finished trial into numbers, or into a failure that says why there are none."""

from kubetrial.metrics.collection import check_sources, collect
from kubetrial.metrics.inquiry import Patience
from kubetrial.metrics.model import Measurement, Reply, Surroundings, Unreachable
from kubetrial.metrics.transport import fetch

__all__ = [
    "Measurement",
    "Patience",
    "Reply",
    "Surroundings",
    "Unreachable",
    "check_sources",
    "collect",
    "fetch",
]
