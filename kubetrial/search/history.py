"""All that an algorithm may base a suggestion on.

Algorithms learn from this record alone and carry nothing else from one suggestion to the next. That
is why an optimiser rebuilt from the store suggests just what the original would have.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.observations import Observation
from kubetrial.search.space import Space
from kubetrial.spec import Experiment

Key = tuple[float, ...]


class History:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.space = Space(experiment)
        baseline = experiment.baseline
        self.baseline = None if baseline is None else self.space.point(baseline)
        self.observations: list[Observation] = []
        self.earlier: list[Observation] = []
        """Another experiment's results, which may since have drifted."""
        self._running: list[Key] = []
        self._withdrawn = 0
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

    def _end(self, key: Key) -> None:
        self._taken.add(key)
        with suppress(ValueError):  # it need not have been asked for
            self._running.remove(key)

    def _key(self, observation: Observation) -> Key:
        return tuple(self.space.point(observation.assignments).tolist())

    def _stack(self, keys: list[Key]) -> Array:
        return np.array(keys, dtype=float).reshape(len(keys), len(self.space.axes))
