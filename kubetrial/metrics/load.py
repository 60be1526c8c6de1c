"""`load` metrics: how many ways a load fared worse than on the baseline, and which they are."""

import re
from typing import get_args

from pydantic import ValidationError

from kubetrial.errors import InfrastructureFault, TrialFailure
from kubetrial.metrics.model import PartialOutput, TrialEnvironment
from kubetrial.metrics.query import MetricQuery, MetricValue
from kubetrial.redaction import redact
from kubetrial.spec.load_report import LoadComparison, LoadReport, Slowdown
from kubetrial.spec.reasons import Reason

_REPORT = re.compile(r"^load_report=(.*)$", re.MULTILINE)


def read_report(environment: TrialEnvironment) -> LoadReport:
    """The report that the trial's Job printed last. A route's name may hold a secret."""
    outputs = environment.logs("")
    printed = _REPORT.findall(outputs[0]) if len(outputs) == 1 else []
    problem = "a `load` metric needs a Job of one pod that prints a line `load_report=JSON`"
    if printed:
        try:
            return _redacted(LoadReport.model_validate_json(printed[-1]))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its JSON"
            problem = redact(f"the Job's `load_report` is wrong at {place}: {first['msg']}")
    if any(isinstance(output, PartialOutput) for output in outputs):
        raise InfrastructureFault(Reason.LOG_LOST, f"a part of the output was lost, and {problem}")
    raise TrialFailure(Reason.METRIC_FAILED, problem)


def read(metric_query: MetricQuery) -> MetricValue:
    from kubetrial.metrics import load_comparison  # SciPy is slow to import

    metric, (runs, baseline) = metric_query.metric, metric_query.loads
    assert metric.query in get_args(LoadComparison), "the reader refuses any other query"
    allowed = metric.slowdown or Slowdown()
    if not baseline:
        differences = []
    elif metric.query == "slowRoutes":
        differences = load_comparison.slow_routes(runs, baseline, allowed)
    elif metric.query == "slowTail":
        differences = load_comparison.slow_tail(runs, baseline, allowed)
    else:
        differences = load_comparison.unlike_answers(runs, baseline)
    return MetricValue(len(differences), note="; ".join(differences[:3]))


def _redacted(report: LoadReport) -> LoadReport:
    routes = {redact(name): route for name, route in report.routes.items()}
    failures = {redact(cause): count for cause, count in report.failures.items()}
    return report.model_copy(update={"routes": routes, "failures": failures})
