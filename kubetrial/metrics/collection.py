"""Collects a trial's metrics: the order, the attempts, and whose fault a failure is.

Metrics are read one after another, the quick and perishable ones first. Their waits do not add up,
because each source waits for a moment counted from the end of the window, not for a length of time.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.files.templates.model import RenderedTrial, Window
from kubetrial.metrics import aws, datadog, endpoint, load, log, newrelic, prometheus
from kubetrial.metrics.model import (
    Measurement,
    MetricProblem,
    Misconfigured,
    NoValue,
    Outage,
    RateLimited,
    TrialEnvironment,
)
from kubetrial.metrics.numbers import to_number
from kubetrial.metrics.query import NO_LOADS, LoadRuns, MetricQuery, MetricTimeouts, MetricValue
from kubetrial.redaction import redact
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.metric import MetricType
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import UNMEASURED, TrialUsage
from kubetrial.waiting import Stop, backoff

logger = logging.getLogger(__name__)

ATTEMPTS = 3

_DEFAULT_TIMEOUTS = MetricTimeouts()


def _read_cost(metric_query: MetricQuery) -> MetricValue:
    cost, window = metric_query.metric.cost, metric_query.window
    assert cost, "the reader refuses a cost metric without one"
    seconds = (window.end - window.start).total_seconds()
    values = metric_query.experiment.values_for(metric_query.trial.assignments)
    value = cost.of(values, metric_query.usage, seconds)
    if value is None:
        raise NoValue("the autoscaled pods were not counted", "Check the name in `autoscaled`")
    return MetricValue(value)


_SOURCES: dict[MetricType, Callable[[MetricQuery], MetricValue]] = {  # in the order of reading
    "cost": _read_cost,
    "kubernetes": lambda metric_query: metric_query.read(to_number),
    "log": log.read,
    "load": load.read,
    "jsonpath": endpoint.read,
    "prometheus": prometheus.read,
    "datadog": datadog.read,
    "newrelic": newrelic.read,
}


def collect(
    experiment: Experiment,
    trial: RenderedTrial,
    window: Window,
    environment: TrialEnvironment,
    stop: Stop,
    timeout: MetricTimeouts = _DEFAULT_TIMEOUTS,
    usage: TrialUsage = UNMEASURED,
    loads: LoadRuns = NO_LOADS,
) -> tuple[Measurement, ...]:
    """Measure every metric, and return them in the experiment's order. Bounds are not checked.

    Raises `TrialFailure` if the trial gave no usable value, `InfrastructureFault` if a monitoring
    system failed it, and `InputError` if no trial could succeed.
    """
    metrics = experiment.spec.metrics
    measured = {}
    for metric in sorted(metrics, key=lambda metric: list(_SOURCES).index(metric.type)):
        metric_query = MetricQuery(
            metric, experiment, trial, window, environment, stop, timeout, usage, loads
        )
        with _assigning_blame(metric):
            if metric.optional and not log.is_printed(metric_query):
                continue
            measured[metric.name] = _measure(metric_query)
        logger.debug("%s metric of %s: %s", metric.type, trial.name, measured[metric.name])
    return tuple(measured[metric.name] for metric in metrics if metric.name in measured)


def check_sources(experiment: Experiment) -> None:
    """Raise `InputError` if any metric lacks its API keys, before a trial is spent on it."""
    checks = {"datadog": datadog.check, "newrelic": newrelic.check, "prometheus": aws.check}
    messages = []
    for metric in experiment.spec.metrics:
        try:
            if check := checks.get(metric.type):
                check(metric)
        except Misconfigured as problem:
            messages.append(_message(metric, problem))
    if messages:
        raise InputError("\n".join(messages))


def _measure(metric_query: MetricQuery) -> Measurement:
    pause = _pause_between_attempts(metric_query)
    remaining = ATTEMPTS
    while True:
        metric_query.stop.check()
        remaining -= 1
        try:
            value, error, note = _read_through_outages(metric_query)
            return Measurement(metric_query.metric.name, value, error, remaining, note)
        except NoValue:
            if pause is None or not remaining:
                raise
            metric_query.stop.sleep(pause)


def _pause_between_attempts(metric_query: MetricQuery) -> float | None:
    """Seconds to wait, or None if another attempt would read the same thing."""
    match metric_query.metric:
        case Metric(type="log" | "load" | "cost") | Metric(type="kubernetes", target=None):
            return None
        case Metric(type="datadog" | "newrelic"):
            return metric_query.timeout.ingestion / 2
        case _:
            return metric_query.timeout.retry


def _read_through_outages(metric_query: MetricQuery) -> MetricValue:
    """Read, waiting for an outage to end. That uses no attempts, and saves a whole trial."""
    timeout = metric_query.timeout
    source = partial(_read_within_rate_limit, metric_query)
    try:
        return source()
    except RateLimited:
        raise
    except Outage as first:
        outage = first
    metric_query.stop.sleep(timeout.retry)
    for _ in backoff(metric_query.stop, timeout.outage, timeout.retry, longest=15):
        try:
            return source()
        except RateLimited:
            raise
        except Outage as latest:
            outage = latest
    raise outage


def _read_within_rate_limit(metric_query: MetricQuery) -> MetricValue:
    """Read, waiting for as long as the server says that its rate limit lasts."""
    left = metric_query.timeout.rate_limit
    while True:
        try:
            return _SOURCES[metric_query.metric.type](metric_query)
        except RateLimited as limited:
            if (left := left - limited.seconds) < 0:
                raise
            logger.warning("%s; waiting for that", redact(limited.cause))
            try:
                metric_query.stop.sleep(limited.seconds)
            except TrialFailure:  # the trial's time ran out, which is not its settings' fault
                raise limited from None


@contextmanager
def _assigning_blame(metric: Metric) -> Iterator[None]:
    try:
        yield
    except NoValue as problem:
        raise TrialFailure(Reason.METRIC_FAILED, _message(metric, problem)) from None
    except Outage as problem:
        raise InfrastructureFault(
            Reason.METRIC_SOURCE_UNAVAILABLE, _message(metric, problem)
        ) from None
    except Misconfigured as problem:
        raise InputError(_message(metric, problem)) from None


def _message(metric: Metric, problem: MetricProblem) -> str:
    return redact(f"metric {metric.name!r}: {problem}")
