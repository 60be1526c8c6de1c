"""What every source is handed: one metric of one trial, and the means to look it up.

A source is a function from a `MetricQuery` to a `MetricValue`. It makes one attempt and raises a
`MetricProblem` if that gives no number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from kubetrial.files.templates import render_query
from kubetrial.files.templates.errors import EvaluationError, MissingData, TemplateError
from kubetrial.files.templates.model import QueryContext, RenderedTrial, Window
from kubetrial.metrics.model import Misconfigured, NoValue, TrialEnvironment
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.load_report import LoadReport
from kubetrial.spec.usage import UNMEASURED, TrialUsage
from kubetrial.waiting import Stop


@dataclass(frozen=True)
class MetricTimeouts:
    """How long collection waits for things that it cannot observe, in seconds."""

    retry: float = 1
    """Between attempts."""
    outage: float = 120
    """For a monitoring system to come back."""
    rate_limit: float = 3600
    """For a rate limit to reset, if the server says when it will."""
    ingestion: float = 60
    """After the window, for a hosted service to have taken in all of it."""
    scrape: float = 30
    """Between the scrapes of a Prometheus that gives no sign of its interval."""


class MetricValue(NamedTuple):
    """A number from a source, with its standard deviation if the metric has one."""

    value: float
    error: float | None = None
    note: str = ""
    """What is behind the number, if the source can say."""


class LoadRuns(NamedTuple):
    """What the load reported in every run so far of the trial's settings, and of the baseline."""

    runs: Sequence[LoadReport] = ()
    baseline: Sequence[LoadReport] = ()


NO_LOADS = LoadRuns()


@dataclass(frozen=True)
class MetricQuery:
    """One metric of one trial, with all that a source needs to read it."""

    metric: Metric
    experiment: Experiment
    trial: RenderedTrial
    window: Window
    environment: TrialEnvironment
    stop: Stop
    timeout: MetricTimeouts
    usage: TrialUsage = UNMEASURED
    loads: LoadRuns = NO_LOADS

    def render(self, template: str) -> str:
        wanted = self.metric.target
        target = None if wanted is None else self.environment.target(wanted)
        context = QueryContext(self.trial, self.window, target, self.environment.pods, self.usage)
        try:
            return render_query(self.experiment, template, context)
        except (EvaluationError, MissingData) as error:
            raise NoValue(
                f"its template failed: {error}",
                "Check that what it refers to exists in every trial",
            ) from None
        except TemplateError as error:
            raise Misconfigured(f"its template is wrong: {error}", "Correct it") from None

    def read(self, evaluate: Callable[[str], float]) -> MetricValue:
        """Evaluate the metric's query, and its error query if it has one, in the same way."""
        value = evaluate(self._query(self.metric.query))
        if not self.metric.error_query:
            return MetricValue(value)
        try:
            error = evaluate(self._query(self.metric.error_query))
        except NoValue as problem:
            raise NoValue(f"for errorQuery, {problem.cause}", problem.fix) from None
        if error < 0:
            raise NoValue(f"errorQuery gave {error:g}", "Make it give a standard deviation")
        return MetricValue(value, error)

    def await_ingestion(self) -> None:
        """Wait out a hosted service's lag. Asked sooner, it answers from part of the window."""
        elapsed = (datetime.now(UTC) - self.window.end).total_seconds()
        self.stop.sleep(self.timeout.ingestion - max(elapsed, 0))

    def _query(self, template: str) -> str:
        """YAML's block styles add line breaks, but a space may be part of a pattern."""
        return self.render(template).strip("\r\n")
