"""The search space: parameters, the constraints between them, and how to search it."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from kubetrial.spec.base import Model, Quantity, Seconds, Value

ParameterRole = Literal["cpu", "memory", "replicas", "heap", "other"]


class SizedContainer(Model):
    """A container whose CPU or memory a parameter sets. Its measured use guides the search."""

    workload: str = ""
    """The name of its workload, by default any."""
    container: int | str = ""
    """Its name, or its position in the pod. By default, whichever requests that amount."""
    whole_pod: bool = False
    """The parameter sets the pod's own `resources`, which all of its containers share."""
    factor: float = Field(1.0, gt=0)
    """How many millicores or MiB one unit of the parameter is."""
    offset: float = 0.0
    """Millicores or MiB that the container gets on top."""

    def amount(self, value: float) -> float:
        """The millicores or MiB that the container gets at this value of the parameter."""
        return self.offset + self.factor * value

    def value(self, amount: float) -> float:
        """The value of the parameter that gives the container this many millicores or MiB."""
        return max((amount - self.offset) / self.factor, 0)


class Parameter(Model):
    """A setting that the search chooses: a number in a range, or one of several categories."""

    name: str
    """The name that templates use. In upper case, it is also an environment variable."""
    min: int | float = 0
    """The lowest value, inclusive."""
    max: int | float = 0
    """The highest value, inclusive. Equal to `min`, it makes a constant."""
    values: tuple[str, ...] = ()
    """Categories to choose from, in place of `min` and `max`."""
    baseline: Value | None = None
    """Today's value, which is tried first. Give one for every parameter, or for none."""
    type: Literal["int", "float"] | None = None
    """By default `float` if `min`, `max` or `step` has a fraction, and otherwise `int`."""
    step: int | float | None = None
    """Try only `min`, `min + step`, `min + 2 * step` and so on. The baseline may lie between."""
    scale: Literal["auto", "linear", "log"] = "auto"
    """How to spread the search. `auto` takes `log` for a wide range of positive values."""
    unit: str = ""
    """The unit to show, by default the one that the patches give it, as in `{{ … }}Mi`."""
    role: ParameterRole | None = None
    """What it is to a pod. By default that is [inferred](#roles), with the next three fields."""
    containers: tuple[SizedContainer, ...] = ()
    """`cpu` and `memory`: the containers that it sizes."""
    replicas_parameter: str = ""
    """`cpu` and `memory`: the parameter that says how many such pods there are."""
    memory_parameter: str = ""
    """`heap`: the parameter for the memory of which the heap is a share."""

    @model_serializer(mode="wrap")
    def _with_range(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A bound of 0 is written out, although it is the default: a file must give its ranges."""
        bounds = {} if self.values else {"name": self.name, "min": self.min, "max": self.max}
        return bounds | dict(serialize(self))

    @property
    def kind(self) -> Literal["int", "float", "categorical"]:
        if self.values:
            return "categorical"
        fractional = any(number % 1 for number in (self.min, self.max, self.step or 0))
        return self.type or ("float" if fractional else "int")

    @property
    def lowest(self) -> Value:
        if self.values:
            return self.values[0]
        return float(self.min) if self.kind == "float" else int(self.min)

    @property
    def constant(self) -> bool:
        return len(self.values) == 1 if self.values else self.min == self.max

    def cast(self, value: Value) -> Value:
        """An admitted value as the Python type of this parameter's kind."""
        return str(value) if self.values else float(value) if self.kind == "float" else int(value)

    def admits(self, value: Value) -> bool:
        """Whether the value is of this parameter's kind and within its range."""
        if self.values or isinstance(value, str):
            return value in self.values
        return self.min <= value <= self.max and (self.kind == "float" or value % 1 == 0)


class Order(Model):
    """A constraint that one parameter is at most another."""

    lower_parameter: str
    """The parameter that may not exceed the other."""
    upper_parameter: str
    """The parameter that may not be less than the other."""


class Term(Model):
    """One parameter of a sum constraint, with its weight."""

    name: str
    """The parameter."""
    weight: Quantity = 1.0
    """What its value is multiplied by."""


class Sum(Model):
    """A constraint that a weighted sum of parameters is at most, or at least, a bound."""

    bound: Quantity
    """The limit on the weighted sum, inclusive."""
    is_upper_bound: bool = False
    """Whether the sum must be at most `bound`. By default it must be at least `bound`."""
    parameters: tuple[Term, ...]
    """The terms of the sum."""


class Constraint(Model):
    """A rule that every suggestion obeys. It is either an order or a sum."""

    name: str = ""
    """A name for messages."""
    order: Order | None = None
    """One parameter may not exceed another."""
    sum: Sum | None = None
    """A weighted sum of parameters is bounded."""

    @property
    def inequality(self) -> tuple[dict[str, float], float]:
        """Weights and a limit, such that the constraint is `Σ weight * value <= limit`."""
        if self.order:
            terms = [(self.order.lower_parameter, 1.0), (self.order.upper_parameter, -1.0)]
            limit = 0.0
        else:
            assert self.sum, "a constraint is an order or a sum"
            sign = 1.0 if self.sum.is_upper_bound else -1.0
            terms = [(term.name, sign * term.weight) for term in self.sum.parameters]
            limit = sign * self.sum.bound
        return {name: sum(w for n, w in terms if n == name) for name, _ in terms}, limit

    def holds(self, assignments: Mapping[str, Value]) -> bool:
        weights, limit = self.inequality
        total = sum(weight * float(assignments[name]) for name, weight in weights.items())
        return total <= limit + 1e-12 * max(abs(limit), 1)


class Search(Model):
    """Which algorithm suggests trials, and when the search gives up."""

    algorithm: Literal["auto", "gp", "forest", "random", "grid"] = "auto"
    """`auto` is kubetrial's own optimiser; `gp` and `forest` are plain scikit-optimize."""
    warm_start: str = ""
    """The name of an earlier experiment whose results the search starts from."""
    max_duration: Seconds | None = None
    """Start no new search trial once the run has lasted this long."""
    max_consecutive_failures: int = Field(10, ge=1)
    """Give up after this many trials in a row have produced no values."""
    memory_headroom: float = Field(15.0, ge=0, le=1000)
    """The percentage by which recommended memory exceeds its peak use, where that is measured."""
    side_by_side: bool = False
    """Run the baseline again [beside](proof.md#side-by-side) each batch of trials, or in turns."""
    soak: Seconds | None = None
    """How long [one longer run](proof.md#memory-that-grows) waits for memory to stop climbing."""
    candidate: dict[str, Value] | None = None
    """Settings to prove in place of the search's choice. Other parameters keep their baselines."""
