"""Collects a trial's metrics: the order, the attempts, and whose fault a failure is.

Metrics are read one after another, the quick and perishable ones first. Their waits do not add up,
because each source waits for a moment counted from the end of the window, not for a length of time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.metrics import datadog, endpoint, log, newrelic, prometheus
from kubetrial.metrics.inquiry import Inquiry, Patience, Reading
from kubetrial.metrics.model import Measurement, Surroundings
from kubetrial.metrics.numbers import to_number
from kubetrial.metrics.problems import Misconfigured, NoValue, Outage, Problem
from kubetrial.redaction import redact
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.metric import MetricType
from kubetrial.templates.model import RenderedTrial, Window
from kubetrial.waiting import Stop, backoff

ATTEMPTS = 3

_USUAL_PATIENCE = Patience()
_SOURCES: dict[MetricType, Callable[[Inquiry], Reading]] = {  # in the order of reading
    "kubernetes": lambda inquiry: inquiry.read(to_number),
    "log": log.read,
    "jsonpath": endpoint.read,
    "prometheus": prometheus.read,
    "datadog": datadog.read,
    "newrelic": newrelic.read,
}


def collect(
    experiment: Experiment,
    trial: RenderedTrial,
    window: Window,
    surroundings: Surroundings,
    stop: Stop,
    patience: Patience = _USUAL_PATIENCE,
) -> tuple[Measurement, ...]:
    """Measure every metric, and return them in the experiment's order. Bounds are not checked.

    Raises `TrialFailure` if the trial gave no usable value, `InfrastructureFault` if a monitoring
    system failed it, and `InputError` if no trial could succeed.
    """
    metrics = experiment.spec.metrics
    measured = {}
    for metric in sorted(metrics, key=lambda metric: list(_SOURCES).index(metric.type)):
        inquiry = Inquiry(metric, experiment, trial, window, surroundings, stop, patience)
        with _assigning_blame(metric):
            measured[metric.name] = _measure(inquiry)
    return tuple(measured[metric.name] for metric in metrics)


def check_sources(experiment: Experiment) -> None:
    """Raise `InputError` if any metric lacks its API keys, before a trial is spent on it."""
    checks = {"datadog": datadog.check, "newrelic": newrelic.check}
    messages = []
    for metric in experiment.spec.metrics:
        try:
            if check := checks.get(metric.type):
                check(metric)
        except Misconfigured as problem:
            messages.append(_message(metric, problem))
    if messages:
        raise InputError("\n".join(messages))


def _measure(inquiry: Inquiry) -> Measurement:
    pause = _pause_between_attempts(inquiry)
    remaining = ATTEMPTS
    while True:
        inquiry.stop.check()
        remaining -= 1
        try:
            value, error = _read_through_outages(inquiry)
            return Measurement(inquiry.metric.name, value, error, remaining)
        except NoValue:
            if pause is None or not remaining:
                raise
            inquiry.stop.sleep(pause)


def _pause_between_attempts(inquiry: Inquiry) -> float | None:
    """None where a second look would see the same thing."""
    match inquiry.metric:
        case Metric(type="log") | Metric(type="kubernetes", target=None):
            return None
        case Metric(type="datadog" | "newrelic"):
            return inquiry.patience.ingestion / 2
        case _:
            return inquiry.patience.retry


def _read_through_outages(inquiry: Inquiry) -> Reading:
    """Waiting uses no attempts, as the alternative is to run the whole trial again."""
    source = _SOURCES[inquiry.metric.type]
    try:
        return source(inquiry)
    except Outage as first:
        outage = first
    inquiry.stop.sleep(inquiry.patience.retry)
    for _ in backoff(inquiry.stop, inquiry.patience.outage, inquiry.patience.retry, longest=15):
        try:
            return source(inquiry)
        except Outage as latest:
            outage = latest
    raise outage


@contextmanager
def _assigning_blame(metric: Metric) -> Iterator[None]:
    try:
        yield
    except NoValue as problem:
        raise TrialFailure("MetricFailed", _message(metric, problem)) from None
    except Outage as problem:
        raise InfrastructureFault("MetricSourceUnavailable", _message(metric, problem)) from None
    except Misconfigured as problem:
        raise InputError(_message(metric, problem)) from None


def _message(metric: Metric, problem: Problem) -> str:
    return redact(f"metric {metric.name!r}: {problem}")
