"""Ending a trial as soon as it is certain to break a bound.

We can tell that ourselves for a metric that reads only the clock and the start-up time. Only the
load tool can tell it for latency or errors, so the Job is told the bounds.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from kubetrial.errors import TrialFailure
from kubetrial.files.templates import QueryContext, TemplateError, Window, render_query, spell
from kubetrial.files.templates.engine import compile_template
from kubetrial.spec import Metric
from kubetrial.spec.objects import Object
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import TrialUsage
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.conventions import job_timeout

_MEASURED = {("StartTime",), ("CompletionTime",), ("StartupSeconds",)}


def with_bounds(job: Object, bounded: Sequence[Metric]) -> Object:
    """The Job, whose containers have each bound in a variable such as `KUBETRIAL_MAX_P95_MS`."""
    variables = [
        {"name": f"KUBETRIAL_{side}_{re.sub('[^A-Z0-9]', '_', m.name.upper())}", "value": spell(b)}
        for m in bounded
        for side, b in (("MIN", m.min), ("MAX", m.max))
        if b is not None
    ]
    job = deepcopy(job)
    for container in job["spec"]["template"]["spec"]["containers"] if variables else ():
        container["env"] = [*variables, *container.get("env", ())]
    return job


@dataclass(frozen=True)
class EarlyStop:
    """Fails an attempt once a metric is out of bounds, however much longer the load might run."""

    attempt: AttemptInputs

    def check(self, seconds_loaded: float, startup_seconds: float | None = None) -> None:
        """`seconds_loaded` is how long the Job has run at the least."""
        shortest = max(seconds_loaded - self.attempt.experiment.trial.start_time_offset, 0)
        for metric in self._foreseeable:
            value = self._value(metric, shortest, startup_seconds)
            if value is None or not (side := _side(metric, value)):
                continue
            longer = (self._value(metric, s, startup_seconds) for s in self._lengths(shortest))
            if all(other is not None and _side(metric, other) == side for other in longer):
                bound = metric.max if side == "above" else metric.min
                raise TrialFailure(
                    Reason.METRIC_BOUND,
                    f"{metric.name} is {value:.4g} already, {side} its bound of {bound:.4g}, "
                    "so the trial was stopped early",
                    metric=metric.name,
                )

    @cached_property
    def _foreseeable(self) -> list[Metric]:
        """Formulas of the assignments alone are left out: the search never breaks their bounds."""
        found = []
        for metric in self.attempt.bounded:
            if metric.type == "kubernetes" and not metric.target:
                template = compile_template(self.attempt.experiment.dialect, metric.query)
                read = {use.path[:1] for use in template.uses} - {("Values",)}
                if template.repeatable and read and read <= _MEASURED:
                    found.append(metric)
        return found

    def _lengths(self, shortest: float) -> list[float]:
        """Lengths that the window may yet reach, ever further apart."""
        longest = job_timeout(self.attempt)
        return [*(s for power in range(40) if (s := shortest + 1.5**power) < longest), longest]

    def _value(self, metric: Metric, seconds: float, startup: float | None) -> float | None:
        start = datetime.now(UTC)
        window = Window(start, start + timedelta(seconds=seconds))
        usage = TrialUsage(startup_seconds=startup)
        context = QueryContext(self.attempt.trial, window, None, list, usage)
        try:
            return float(render_query(self.attempt.experiment, metric.query, context))
        except (TemplateError, ValueError):
            return None  # such as a rate over no time; collecting the metric reports real mistakes


def _side(metric: Metric, value: float) -> str | None:
    if metric.max is not None and value > metric.max:
        return "above"
    return "below" if metric.min is not None and value < metric.min else None
