"""The one client for Prometheus, and the `prometheus` metrics of trials.

Read `client.py` first. `evaluation.py` chooses when to evaluate a metric's query, so that the
trial's last samples have been scraped.
"""

from kubetrial.metrics.prometheus.client import Prometheus, Series, TimeSeries
from kubetrial.metrics.prometheus.evaluation import read
