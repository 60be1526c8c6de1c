"""One parameter as a row of evenly spaced levels.

A float without a `step` gets one too, about a hundred-thousandth of its range. Suggestions are then
readable, and constraints and repeats need only be reasoned about for whole numbers of steps.
"""

import math
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from kubetrial.spec import Parameter, Value
from kubetrial.spec.objects import parse_quantity

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

_WIDE = 8
"""The ratio of `max` to `min` from which `scale: auto` is logarithmic."""


class Axis:
    """Converts between one parameter's values, its levels and a model's inputs.

    Its methods take coordinates: a number's own value, or a category's index.
    """

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter
        self.categorical = parameter.kind == "categorical"
        self._sizes = _sizes(parameter)
        self.ordered = not self.categorical or self._sizes is not None
        """Whether values are amounts, as numbers are and categories such as `512Mi` can be."""
        self.log = _is_logarithmic(parameter)
        self.low = 0.0 if self.categorical else float(parameter.min)
        self.high = float(len(parameter.values) - 1 if self.categorical else parameter.max)
        self.step = self._step()
        self.levels = math.floor((self.high - self.low) / self.step + 1e-9) + 1
        self._decimals = max(_decimals(self.low), _decimals(self.step))
        # Half a step of margin gives the first and last level as large a share as the others.
        start = max(self.low - self.step / 2, self.low / 2 if self.log else -math.inf)
        end = self.low + (self.levels - 0.5) * self.step
        self._start, end = self._scaled(np.array([start, max(end, self.high)]))
        self._span = end - self._start

    def coordinate(self, value: Value) -> float:
        return float(self.parameter.values.index(str(value)) if self.categorical else value)

    def value(self, coordinate: float) -> Value:
        if self.categorical:
            return self.parameter.values[round(coordinate)]
        return round(coordinate) if self.parameter.kind == "int" else float(coordinate)

    def at_level(self, levels: Array) -> Array:
        return np.clip(np.round(self.low + levels * self.step, self._decimals), self.low, self.high)

    def nearest_level(self, coordinates: Array) -> Array:
        return np.clip(np.rint((coordinates - self.low) / self.step), 0, self.levels - 1)

    def to_unit(self, coordinates: Array) -> Array:
        return np.asarray((self._scaled(coordinates) - self._start) / self._span)

    def from_unit(self, unit: Array) -> Array:
        scaled = self._start + self._span * unit.clip(0, 1)
        return self.at_level(self.nearest_level(np.exp(scaled) if self.log else scaled))

    def amounts(self, coordinates: Array) -> Array:
        """The values of an ordered axis, as numbers."""
        return coordinates if self._sizes is None else self._sizes[coordinates.astype(int)]

    def nearest(self, amounts: Array) -> Array:
        """The coordinates of an ordered axis whose values are closest to the amounts."""
        if self._sizes is None:
            return self.at_level(self.nearest_level(amounts))
        return np.asarray(np.abs(amounts[:, None] - self._sizes).argmin(axis=1), dtype=float)

    def at_least(self, amounts: Array) -> Array:
        """The same for the smallest values that reach the amounts, or else the largest value."""
        if self._sizes is None:
            levels = np.ceil((amounts - self.low) / self.step - 1e-9)
            return self.at_level(np.clip(levels, 0, self.levels - 1))
        order = np.argsort(self._sizes)
        return order[np.searchsorted(self._sizes[order][:-1], amounts)].astype(float)

    def logs(self, coordinates: Array) -> Array:
        """Columns in which a power law is linear. A range that reaches 0 is shifted above it."""
        if not self.ordered:
            return self.indicators(coordinates)
        shift = 0 if self.categorical or self.low > 0 else (self.high - self.low) / 10 - self.low
        return np.log(self.amounts(coordinates) + shift)[:, None]

    def indicators(self, coordinates: Array) -> Array:
        """A column for each category, with a 1 where it is chosen."""
        return np.asarray(coordinates[:, None] == np.arange(self.levels), dtype=float)

    def features(self, coordinates: Array) -> Array:
        """Columns around 0.5, in which a range's ends, like any two categories, are 1 apart."""
        if not self.categorical:
            return self.to_unit(coordinates)[:, None]
        if self._sizes is None:
            return 0.5 + (self.indicators(coordinates) - 0.5) / math.sqrt(2)
        logs = np.log(self.amounts(coordinates) / self._sizes.min())
        return np.asarray(logs[:, None] / np.ptp(np.log(self._sizes)))

    def _scaled(self, coordinates: Array) -> Array:
        return np.log(coordinates) if self.log else coordinates

    def _step(self) -> float:
        if self.parameter.step and not self.categorical:
            return float(self.parameter.step)
        if self.parameter.kind != "float":
            return 1.0
        span = self.high - self.low
        finest = max(min(span, 10 * self.low), span / 1e6) if self.log else span
        return float(f"1e{math.floor(math.log10(finest)) - 5}")


def _is_logarithmic(parameter: Parameter) -> bool:
    if parameter.values or parameter.min <= 0 or parameter.scale == "linear":
        return False
    return parameter.scale == "log" or parameter.max >= _WIDE * parameter.min


def _sizes(parameter: Parameter) -> Array | None:
    try:
        sizes = np.array([float(parse_quantity(value)) for value in parameter.values])
    except ValueError:
        return None
    return sizes if len(set(sizes)) > 2 and sizes.min() > 0 else None


def _decimals(number: float) -> int:
    return max(-int(Decimal(repr(number)).normalize().as_tuple().exponent), 0)
