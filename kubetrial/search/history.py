"""The record of a search, which is all that a sampler may base a suggestion on.

Samplers learn from this record alone and carry nothing else from one suggestion to the next. That
is why an optimiser rebuilt from the store suggests just what the original would have.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from scipy.spatial.distance import cdist

from kubetrial.search.axis import Array
from kubetrial.search.observations import Observation, with_absolute_bounds
from kubetrial.search.resources import ResourceAxes
from kubetrial.search.space import SearchSpace
from kubetrial.spec import Experiment

Key = tuple[float, ...]

_TOO_CLOSE = 0.1
"""The distance from a running trial, in features, within which a point is penalised."""


class SearchHistory:
    """Holds the trials that have ended, those that are running, and earlier results."""

    def __init__(self, experiment: Experiment) -> None:
        self.definition = experiment
        self.experiment = experiment
        """The definition, with its relative bounds made absolute once the baseline has run."""
        self.headroom = experiment.spec.search.memory_headroom
        self.space = SearchSpace(experiment)
        baseline = experiment.baseline
        self.baseline = None if baseline is None else self.space.point(baseline)
        self.observations: list[Observation] = []
        self.earlier: list[Observation] = []
        """Another experiment's results, which may since have drifted."""
        self._running: list[Key] = []
        self._withdrawn = 0
        self._measured_resources: dict[str, str] = {}
        self._taken: set[Key] = set()

    def __len__(self) -> int:
        """How many trials have started."""
        return len(self.observations) + len(self._running) + self._withdrawn

    @property
    def running(self) -> Array:
        return self._stack(sorted(self._running))

    def points(self, observations: Iterable[Observation]) -> Array:
        return self._stack([self._key(observation) for observation in observations])

    def is_new(self, point: Array) -> bool:
        return tuple(point.tolist()) not in self._taken

    def shortages(self, observation: Observation) -> list[int]:
        """The axes of the resources that ran short in a trial."""
        short = [name for name, usage in observation.usage.items() if usage.short]
        return [i for i in self.space.resources.all if self.space.axes[i].parameter.name in short]

    def log_distance_from_running(self, points: Array) -> Array:
        """A term for each point's score: 0 far from every running trial, and negative near one."""
        distances = cdist(*map(self.space.features, (points, self.running)), "sqeuclidean")
        return np.asarray(np.log1p(-0.99 * np.exp(-distances / _TOO_CLOSE**2)).sum(axis=1))

    def start(self, point: Array) -> None:
        key = tuple(point.tolist())
        self._running.append(key)
        self._taken.add(key)

    def withdraw(self, point: Array) -> None:
        self._withdrawn += 1
        self._end(tuple(point.tolist()))

    def record(self, observation: Observation) -> None:
        self.observations.append(observation)
        self._end(self._key(observation))
        if observation.assignments == self.definition.baseline:
            self.experiment = with_absolute_bounds(self.definition, self.observations)
        if observation.usage:
            measured = self._measured_resources
            measured |= {name: usage.resource for name, usage in observation.usage.items()}
            self.space.resources = ResourceAxes.among(self.space.axes, measured)

    def _end(self, key: Key) -> None:
        self._taken.add(key)
        with suppress(ValueError):  # it need not have been asked for
            self._running.remove(key)

    def _key(self, observation: Observation) -> Key:
        return tuple(self.space.point(observation.assignments).tolist())

    def _stack(self, keys: list[Key]) -> Array:
        return np.array(keys, dtype=float).reshape(len(keys), len(self.space.axes))
