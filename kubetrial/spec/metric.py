"""What a trial measures, and where each number comes from."""

from typing import Literal

from pydantic import Field

from kubetrial.spec.base import Model, Quantity, Reference, Selector
from kubetrial.spec.cost import Cost
from kubetrial.spec.load_report import Slowdown

MetricType = Literal[
    "kubernetes", "log", "prometheus", "jsonpath", "datadog", "newrelic", "cost", "load"
]
MetricRole = Literal["monthlyCost", "cost", "startupTime", "p95Latency", "errorRate", "other"]
Aggregator = Literal["avg", "last", "max", "min", "sum"]


class MetricTarget(Reference, Selector):
    """The object, or with no name the list of objects, that a query sees as its target."""


class SecretKey(Model):
    """One key of a Kubernetes Secret."""

    name: str
    """The Secret, in the trial's namespace."""
    key: str
    """The key within it."""


class Credential(Model):
    """Where a secret value comes from. Give one of the fields."""

    secret_key_ref: SecretKey | None = None
    """A key of a Kubernetes Secret."""
    block: str = ""
    """The name of a Prefect Secret block."""


class Header(Model):
    """An HTTP header to send with a metric's request."""

    name: str
    """The HTTP header's name."""
    value: str = ""
    """Its value, if that is no secret."""
    value_from: Credential | None = None
    """Where to read its value."""


class Metric(Model):
    """A number that each trial measures, to be optimised, held to bounds or only recorded."""

    name: str
    """The name under which values are reported."""
    minimize: bool = False
    """Whether lower is better."""
    optimize: bool = True
    """Whether this is an objective. If not, it is only recorded and held to its bounds."""
    min: Quantity | None = None
    """A trial with a lower value fails, unless it is the baseline."""
    max: Quantity | None = None
    """A trial with a higher value fails, unless it is the baseline."""
    max_increase: float | None = Field(None, ge=0)
    """The most that the value may exceed the baseline's, as a percentage of it."""
    max_decrease: float | None = Field(None, ge=0)
    """The most that the value may fall short of the baseline's, as a percentage of it."""
    tolerance: Quantity = Field(0.0, ge=0)
    """An amount, in the metric's unit, that `maxIncrease` and `maxDecrease` allow at least."""
    voids: bool = False
    """A value out of bounds is a bad measurement: unless another is out too, it is retried."""
    goal: Quantity | None = None
    """A value that is good enough: the search ends once a trial meets every goal."""
    type: MetricType = "kubernetes"
    """Where the value comes from. `local` and `pods` are older names for `kubernetes`."""
    query: str = ""
    """A template for the value, or for the expression that finds it. Only `cost` needs none."""
    cost: Cost | None = None
    """`cost`: the prices, and the amounts that are reserved."""
    slowdown: Slowdown | None = None
    """`load`: how much slower than the baseline's a [route or the tail](loads.md#bounds) may be."""
    optional: bool = False
    """`log`: the Job need not print it, but then must not print it for the baseline either."""
    error_query: str = ""
    """The same for the value's standard deviation."""
    target: MetricTarget | None = None
    """`kubernetes`: what the query sees as its target, by default the trial."""
    url: str = ""
    """The address to ask. Names of Services work from outside the cluster too."""
    selector: Selector | None = None
    """In place of `url`: the Services to ask, of which the first to answer counts."""
    scheme: Literal["http", "https"] = "http"
    """With `selector`: the protocol."""
    port: int | str | None = None
    """With `selector`: the Service's port, by number or name."""
    path: str = ""
    """With `selector`: the path to fetch, or the prefix of Prometheus' API."""
    headers: tuple[Header, ...] = ()
    """HTTP headers to send."""
    bearer_token: Credential | None = None
    """A token for the Authorization header."""
    aggregator: Aggregator | None = None
    """How to combine the points of a `datadog` series, or the pods' values for `log`."""
    container: str = ""
    """`log`: the container whose output is read, by default every one."""
    unit: str | None = None
    """The unit to show. `log`: with `s`, `ms` or `us`, a time such as `850us` is converted."""
    shown_unit: str = ""
    """In place of `unit`: one that is only shown, as for a log whose times are bare numbers."""
    role: MetricRole | None = None
    """What it is to the search and the reports. By default that is [inferred](#roles)."""

    @property
    def is_cost(self) -> bool:
        """Whether the value rises with the resources, as money or in any other unit."""
        return self.role in ("monthlyCost", "cost")

    @property
    def time_unit(self) -> str | None:
        """The unit to which a time in a log is converted. Any other `unit` is only shown."""
        return self.unit if self.type == "log" and self.unit in ("s", "ms", "us") else None

    @property
    def has_relative_bound(self) -> bool:
        return self.max_increase is not None or self.max_decrease is not None

    def within_bounds(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)
