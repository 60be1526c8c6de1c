"""`prometheus` metrics: one number from PromQL, once the trial's last samples have been scraped.

Read `evaluation.py` first, which chooses when to evaluate a query.
"""

from kubetrial.metrics.prometheus.evaluation import read
