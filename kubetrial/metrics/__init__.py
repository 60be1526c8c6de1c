"""Turns a finished trial into numbers, or into a failure that says why there are none.

Read `collection.py` first. It calls one source for each type of metric: `log.py`, `endpoint.py`,
`prometheus/`, `datadog.py` and `newrelic.py`.
"""

from kubetrial.metrics.collection import check_sources, collect
from kubetrial.metrics.model import Measurement, PartialOutput, Reply, TrialEnvironment, Unreachable
from kubetrial.metrics.query import MetricTimeouts
from kubetrial.metrics.transport import fetch
