"""How much each parameter moves a metric, and in which direction.

A metric that is a formula is worked out exactly, and any other is predicted by a random forest.
Either way, one parameter at a time is swept over the values tried while the others stay as some
real trial had them. The curves' mean is the parameter's effect, and their variance its importance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from kubetrial.files.templates import exact_value, is_exact
from kubetrial.report.summary import number
from kubetrial.report.units import Units, with_unit
from kubetrial.spec import Assignments, Experiment, Metric, Parameter, Value
from kubetrial.store import TrialRecord

Array = NDArray[np.float64]
Predictor = Callable[[Sequence[Assignments]], Array]

FEWEST = 8
"""Different configurations that a forest needs."""
_TRUSTED = 0.3
"""The share of the variance that it must explain in trials that it has not seen."""
_TOGETHER = 0.8
_CURVES, _STOPS = 24, 12


@dataclass(frozen=True)
class Effect:
    """Says how one parameter moves a metric: its share of the variation, and its curve."""

    parameter: Parameter
    share: float
    at: list[Value]
    means: list[float]


@dataclass(frozen=True)
class Explanation:
    """Lists the parameters' effects on one metric, with how far they can be trusted."""

    metric: Metric
    fit: float | None
    """How much of the variance the forest explains, or None for a formula."""
    effects: list[Effect]
    """The strongest first. There are none if the forest cannot be trusted."""


def explain(experiment: Experiment, trials: Sequence[TrialRecord]) -> list[Explanation]:
    """For each metric that varied, once there are enough trials."""
    found = []
    for metric in experiment.spec.metrics:
        settings, values = _means(trials, metric)
        if len(settings) < FEWEST or np.ptp(values) == 0:
            continue
        varied = _varied(experiment, settings)
        predict, fit = (
            (_formula(experiment, metric), None)
            if is_exact(experiment, metric)
            else _forest(varied, settings, values)
        )
        trusted = fit is None or fit >= _TRUSTED
        found.append(Explanation(metric, fit, _sweep(varied, settings, predict) if trusted else []))
    return found


def left_out(
    experiment: Experiment, trials: Sequence[TrialRecord], explanations: Sequence[Explanation]
) -> list[str]:
    """A sentence for each parameter and metric that the explanations lack, saying why."""
    units, sentences = Units.of(experiment), []
    for parameter in experiment.spec.parameters:
        name, tried = parameter.name, _tried(parameter, [trial.assignments for trial in trials])
        lacking = [
            each.metric.name
            for each in explanations
            if each.effects and all(effect.parameter != parameter for effect in each.effects)
        ]
        if len(tried) == 1:
            value = with_unit(number(tried[0]), units.parameters[name])
            where = "trial" if parameter.constant else "trial that gave values"
            sentences.append(f"{name} is left out: every {where} had {name}={value}.")
        elif lacking:
            why = "the formula has no value over part of its range"
            sentences.append(f"{name} is left out for {', '.join(lacking)}: {why}.")
    explained = {each.metric.name for each in explanations}
    unmoved = (metric.name for metric in experiment.spec.metrics if metric.name not in explained)
    return sentences + [f"{name} is left out: no setting changed it." for name in unmoved]


def confounded(experiment: Experiment, trials: Sequence[TrialRecord]) -> list[tuple[str, str]]:
    """Pairs of parameters that the search moved together, so that no model can tell them apart."""
    settings = [t.assignments for t in trials if t.in_search]
    columns = {
        parameter.name: [float(each[parameter.name]) for each in settings]
        for parameter in _varied(experiment, settings)
        if not parameter.values
    }
    return [
        (one, other)
        for one, other in combinations(columns, 2)
        if abs(np.corrcoef(columns[one], columns[other])[0, 1]) > _TOGETHER
    ]


def _means(trials: Sequence[TrialRecord], metric: Metric) -> tuple[list[Assignments], Array]:
    """A row for each configuration. Its repeats would otherwise pass for unseen trials."""
    runs: dict[tuple[tuple[str, Value], ...], list[float]] = {}
    for trial in trials:
        if (value := trial.measured.get(metric.name)) is not None:
            runs.setdefault(tuple(sorted(trial.assignments.items())), []).append(value)
    return [dict(key) for key in runs], np.array([np.mean(each) for each in runs.values()])


def _varied(experiment: Experiment, settings: Sequence[Assignments]) -> list[Parameter]:
    return [p for p in experiment.spec.parameters if len({each[p.name] for each in settings}) > 1]


def _formula(experiment: Experiment, metric: Metric) -> Predictor:
    return lambda rows: np.array([exact_value(experiment, metric, row) for row in rows], float)


def _forest(
    varied: Sequence[Parameter], settings: Sequence[Assignments], values: Array
) -> tuple[Predictor, float]:
    categories = {p.name: _tried(p, settings) for p in varied if p.values}

    def encoded(rows: Sequence[Assignments]) -> Array:
        numbers = [[row[p.name] for row in rows] for p in varied if not p.values]
        flags = [[row[n] == c for row in rows] for n, each in categories.items() for c in each]
        return np.array([*numbers, *flags], float).T

    logged = values.min() > 0  # or a few very slow trials would be all that it learns from
    forest = ExtraTreesRegressor(60, bootstrap=True, oob_score=True, random_state=0)
    forest.fit(encoded(settings), np.log(values) if logged else values)

    def predict(rows: Sequence[Assignments]) -> Array:
        predicted = np.asarray(forest.predict(encoded(rows)))
        return np.exp(predicted) if logged else predicted

    return predict, max(float(forest.oob_score_), 0)


def _sweep(
    varied: Sequence[Parameter], settings: Sequence[Assignments], predict: Predictor
) -> list[Effect]:
    starts = [settings[index] for index in _spread(len(settings), _CURVES)]
    swept = []
    for parameter in varied:
        at = _tried(parameter, settings)
        at = at if parameter.values else [at[index] for index in _spread(len(at), _STOPS)]
        rows = [start | {parameter.name: value} for start in starts for value in at]
        curves = predict(rows).reshape(len(starts), len(at))
        if len(curves := curves[np.isfinite(curves).all(axis=1)]):
            swept.append((parameter, float(curves.var(axis=1).mean()), at, curves.mean(axis=0)))
    total = sum(variance for _, variance, _, _ in swept) or 1
    effects = [Effect(p, variance / total, at, means.tolist()) for p, variance, at, means in swept]
    return sorted(effects, key=lambda effect: -effect.share)


def _tried(parameter: Parameter, settings: Sequence[Assignments]) -> list[Value]:
    return sorted({each[parameter.name] for each in settings})


def _spread(count: int, most: int) -> list[int]:
    """Evenly spaced indices, the first and the last among them."""
    return list(np.linspace(0, count - 1, min(count, most)).round().astype(int))
