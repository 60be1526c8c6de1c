"""Showing values with their units."""

from dataclasses import dataclass
from typing import Self

from kubetrial.spec import Experiment, Metric


@dataclass(frozen=True)
class Units:
    """Holds the unit of each parameter and metric, which is empty where none is known."""

    parameters: dict[str, str]
    metrics: dict[str, str]

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        return cls(
            {parameter.name: parameter.unit for parameter in experiment.spec.parameters},
            {metric.name: _of_metric(metric) for metric in experiment.spec.metrics},
        )


def with_unit(text: str, unit: str) -> str:
    """A value and its unit, such as `512 MiB`. A missing value stays empty."""
    if (text, unit) == ("1", "pods"):
        return "1 pod"
    return f"{text}{'' if unit == '%' else ' '}{unit}" if text and unit else text


def labelled(name: str, unit: str) -> str:
    """A heading for a column or an axis of bare numbers, such as `memory (MiB)`."""
    return f"{name} ({unit})" if unit else name


def _of_metric(metric: Metric) -> str:
    unit = "µs" if metric.unit == "us" else metric.unit or metric.shown_unit
    return f"{unit} a month".strip() if metric.role == "monthlyCost" else unit
