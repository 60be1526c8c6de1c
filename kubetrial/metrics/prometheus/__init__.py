"""`prometheus` metrics: a PromQL query, evaluated once the data that it reads has arrived."""

from kubetrial.metrics.prometheus.evaluation import read
