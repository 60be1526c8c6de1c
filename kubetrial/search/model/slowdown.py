"""Predicts how much a service slows down as its resources shrink towards their use.

Latency stays flat while CPU is plentiful, and climbs steeply once bursts begin to be throttled. So
it is modelled as a level, times one plus a power law in each utilisation and in each setting, times
a small effect of each setting. Where a curve begins to climb is unknown, and a high value may be a
spike of the machine's. A few trials leave several such explanations open, so the posterior is
sampled by Markov chains, and not fitted.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit

from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import SearchHistory
from kubetrial.search.model.metric_model import MetricModel
from kubetrial.search.model.scales import LogScale, orientation
from kubetrial.search.model.usage import UsageModel
from kubetrial.search.space import SearchSpace
from kubetrial.spec import Metric

_DRAWS, _CHAINS, _STEPS = 1000, 96, 120
_MOST_FITTED = 48
_USUAL_ROOM = 0.15
"""A bound closer than this to the first value marks a metric that varies less in every way."""
_ONSET = 0.1
"""The slowdown at which a curve counts as having begun to climb."""
# Priors, as the median and the standard deviation of the logarithm.
_CPU_ONSET, _MEMORY_ONSET = (0.42, 0.55), (1.6, 0.35)
_REQUEST_ONSET = (0.8, 1.2)
"""For a CPU request far below its limit. It matters only as far as the node is busy."""
_SETTING_ONSET = (6.0, 0.9)
"""By what factor a setting may change before it slows the service."""
_POWER, _NOISE = (3.5, 0.4), (0.03, 0.7)
_SMALL_EFFECT, _LEVEL = 0.03, 0.05
_LEAST_ROOM = 4.2
"""Deviations of the noise. Any noisier, and the margin left for proof would fill all the room."""
_SPIKE_CHANCE, _SPIKE_SIZE = 0.07, 0.6
_MISFIT = 0.15
"""The share of a predicted slowdown by which a measurement may miss it."""


class SlowdownCurves:
    """Turns rows of standard normal numbers, one for each sample, into predictions."""

    def __init__(self, history: SearchHistory, usage: Sequence[UsageModel], origin: Array) -> None:
        space = history.space
        self._space, self._usage, self._origin = space, usage, space.logs(origin[None])
        self._settings = ~np.isin(space.owners, [model.index for model in usage])
        ordered = np.array([axis.ordered for axis in space.axes])[space.owners]
        self._directions, self._alternatives = _directions(space, self._settings & ordered)
        onsets = list(map(_onset, usage))
        self._onsets = np.array(onsets + [_SETTING_ONSET] * len(self._directions))
        self._splits = np.cumsum([2, *[len(self._onsets)] * 3, len(ordered)])
        self.width = int(self._splits[-1])
        """How many numbers make a sample. The first two are left for the level and the noise."""

    def inputs(self, points: Array) -> tuple[Array, Array, Array]:
        """The logarithms of the parameters and of the utilisations, and the latter's deviations."""
        means, deviations = np.array([m.log_utilisation(points) for m in self._usage]).swapaxes(
            0, 1
        )
        return (self._space.logs(points) - self._origin).T, means, deviations

    def evaluate(self, samples: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        """For each sample and point: the log of the slowdown, and of each resource's term in it."""
        logs, utilisations, deviations = inputs
        onsets, powers, others, effects = (samples[:, a:b] for a, b in pairwise(self._splits))
        count = len(self._usage)
        alternative = others[:, count:, None] > 0
        levers = np.concatenate(
            [
                utilisations + others[:, :count, None] * deviations,
                np.where(alternative, self._alternatives @ logs, self._directions @ logs),
            ],
            axis=1,
        )
        starts = np.log(self._onsets[:, 0]) + self._onsets[:, 1] * onsets
        slopes = _POWER[0] * np.exp(_POWER[1] * powers)
        terms = np.log(_ONSET) + slopes[..., None] * (levers - starts[..., None])
        slowdown = np.log1p(np.exp(np.minimum(terms, 10), dtype=np.float32).sum(axis=1))
        return slowdown + _SMALL_EFFECT * (effects * self._settings) @ logs, terms[:, :count]


def _onset(model: UsageModel) -> tuple[float, float]:
    if model.resource == "memory":
        return _MEMORY_ONSET
    median, deviation = _CPU_ONSET
    if median * model.burst < _REQUEST_ONSET[0]:
        return median * model.burst, deviation
    return _REQUEST_ONSET


def _directions(space: SearchSpace, amounts: Mask) -> tuple[Array, Array]:
    """The ways in which settings can hurt, as rows of powers, each in two equally likely forms.

    What hurts may be a product: too few workers in all replicas, or too small a heap.
    """
    resources, owners = space.resources, space.owners
    replicas = np.isin(owners, resources.replicas)
    pairs = []
    for column in np.flatnonzero(amounts):
        own, index = np.eye(len(owners))[column], owners[column]
        if index in resources.share_of:
            heap = own + (owners == resources.share_of[index])
            pairs.append((-heap, -heap))
        elif index in resources.all:
            pairs.append((-own, -own))
        else:
            pairs += [(-own, -own - replicas), (own, own)]
    rows = np.reshape(pairs, (len(pairs), 2, len(owners)))
    return rows[:, 0], rows[:, 1]


def fit_slowdown(
    history: SearchHistory, metric: Metric, usage: Sequence[UsageModel], rng: np.random.Generator
) -> MetricModel:
    """The model of a positive metric that has a bound."""
    scale = LogScale(orientation(metric))
    trials = [trial for trial in history.observations if np.isfinite(trial.value(metric))]
    trials = trials[:1] + trials[1:][-_MOST_FITTED:]
    points, values = history.points(trials), scale(np.array([t.value(metric) for t in trials]))
    room = scale(np.array(metric.max if scale.sign > 0 else metric.min)) - values[0]
    size = float(min(abs(room) / _USUAL_ROOM, 1)) or 1.0
    curves = SlowdownCurves(history, usage, points[0])
    logs, utilisations, deviations = curves.inputs(points)
    inputs = logs, utilisations, 0 * deviations
    is_cpu = np.array([model.resource == "cpu" for model in usage])
    short = np.array([[m.index in history.shortages(t) for t in trials] for m in usage])[is_cpu]

    def fit(samples: Array) -> tuple[Array, Array, Array]:
        """Each sample's log likelihood, level and noise."""
        slowdown, terms = curves.evaluate(samples, inputs)
        misses = values - size * slowdown
        # Centred on the median of the misses, so that it is near the truth despite spikes.
        centre = np.sort(misses, axis=1)[:, (len(values) - 1) // 2]
        level = centre + size * _LEVEL * samples[:, 0]
        noise = size * _NOISE[0] * np.exp(_NOISE[1] * samples[:, 1])
        spread = np.hypot(noise[:, None], size * _MISFIT * slowdown)
        throttled = 0.03 + 0.8 * expit(2 * (terms[:, is_cpu] - np.log(_ONSET)))
        likelihood = _log_density(misses - level[:, None], spread).sum(axis=1)
        likelihood += np.log(np.where(short, throttled, 1 - throttled)).sum(axis=(1, 2))
        return likelihood, level, noise

    samples = _sample_posterior(lambda each: fit(each)[0], curves.width, rng)
    _, levels, noises = fit(samples)
    definition = next(m for m in history.definition.spec.metrics if m.name == metric.name)
    todays = [
        i for i, trial in enumerate(trials) if trial.assignments == history.definition.baseline
    ]
    if definition.has_relative_bound and todays:
        # The bound was set from a noisy value. Taking that as the level leaves only the slowdown.
        at_baseline = curves.evaluate(samples, inputs)[0][:, todays[0]]
        levels = np.sort(values[todays])[(len(todays) - 1) // 2] - size * at_baseline

    def predict(points: Array, _: Array) -> tuple[Array, Array]:
        slowdown = curves.evaluate(samples, curves.inputs(points))[0]
        return levels[:, None] + size * slowdown, np.full(len(points), (0.01 * size) ** 2)

    noise = float(min(np.median(noises), abs(room) / _LEAST_ROOM))
    return MetricModel(scale, predict, noise)


def _log_density(misses: Array, spread: Array) -> Array:
    """Normal noise, with now and then a spike, which is seldom for the better."""
    usual = np.exp(-((misses / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
    spike = np.exp(-np.abs(misses) / _SPIKE_SIZE) / _SPIKE_SIZE * np.where(misses > 0, 0.97, 0.03)
    return np.asarray(np.log((1 - _SPIKE_CHANCE) * usual + _SPIKE_CHANCE * spike + 1e-300))


def _sample_posterior(
    log_likelihood: Callable[[Array], Array], width: int, rng: np.random.Generator
) -> Array:
    """Resample draws of a standard normal prior by likelihood, and mix by Metropolis steps."""
    draws = rng.normal(size=(_DRAWS, width))
    scores = log_likelihood(draws)
    weights = np.exp(scores - scores.max())
    chosen = rng.choice(_DRAWS, _CHAINS, p=weights / weights.sum())
    samples, scores = draws[chosen], scores[chosen]
    for _ in range(_STEPS):
        # These steps leave the prior as it is, so only the likelihood decides on them.
        step = (rng.random(samples.shape) < 0.2) * rng.choice([0.3, 1.0], (_CHAINS, 1))
        moved = np.sqrt(1 - step**2) * samples + step * rng.normal(size=samples.shape)
        tried = log_likelihood(moved)
        accepted = np.log(rng.random(_CHAINS)) < tried - scores
        samples[accepted], scores[accepted] = moved[accepted], tried[accepted]
    return samples
