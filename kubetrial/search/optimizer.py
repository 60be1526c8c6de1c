"""The ask-and-tell interface, and the promises that hold whichever sampler is behind it.

A sampler only proposes points, best first. This module puts the baseline before them, passes
over repeats, and knows when the space is used up.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from kubetrial.errors import InputError
from kubetrial.files.inference import with_meaning
from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.observations import Observation, ResourceUsage
from kubetrial.search.samplers import SAMPLERS
from kubetrial.search.samplers.bayesian import BayesianSampler
from kubetrial.search.stopping import Ending, SearchExhausted
from kubetrial.search.validation import (
    adapted,
    checked_assignments,
    checked_observation,
)
from kubetrial.spec import Assignments, Experiment, Value


class Optimizer:
    """Suggests the configurations to try, and learns from their results.

    The same seed and results give the same suggestions. Use it from one thread at a time.

    Raises:
        InputError: if no configuration satisfies the experiment's constraints.
    """

    def __init__(self, experiment: Experiment, seed: int = 0) -> None:
        self._experiment = experiment = with_meaning(experiment)  # it may be built by hand
        self._seed = seed % 2**64
        self._history = SearchHistory(experiment)
        self._space = self._history.space
        self._sampler = SAMPLERS[experiment.spec.search.algorithm](self._history)
        self._remaining = self._every_allowed_point()

    def ask(self) -> Assignments:
        """A value for every parameter, the baseline's first. The point is running until told.

        Raises:
            SearchExhausted: if every configuration has been tried or is running.
        """
        for point in self._proposals():
            if self._history.is_new(point) and self._space.allows(point):
                self._history.start(point)
                return self._space.assignments(point)
        raise SearchExhausted(
            f"Experiment {self._experiment.name} has no configuration left to try."
        )

    def tell(
        self,
        assignments: Mapping[str, Value],
        values: Mapping[str, float] | None,
        errors: Mapping[str, float] | None = None,
        usage: Mapping[str, ResourceUsage] | None = None,
    ) -> None:
        """Record a trial, whether or not it was asked for.

        Args:
            assignments: the value of each parameter.
            values: the value of each metric, even if it breaks a bound; None if the trial failed.
            errors: the standard deviations of any values that have one.
            usage: what a pod used of each parameter that is its CPU or memory, even if it failed.

        Raises:
            InputError: if a name is unknown or missing, or a value is not one that it can take.
        """
        observation = Observation(assignments, values, errors or {}, usage or {})
        self._history.record(checked_observation(self._experiment, observation))

    def stop_reason(self) -> Ending | None:
        """An ending if measured usage shows that no saving worth a trial is left, else None.

        A trial that is still running may change the answer.
        """
        sampler = self._sampler
        if isinstance(sampler, BayesianSampler) and sampler.has_converged(self._random()):
            return Ending("No saving worth another trial is left.", failed=False)
        return None

    def trials_left(self) -> int | None:
        """About how many more trials it needs, or None if it will take all that it is given."""
        return self._sampler.trials_left() if isinstance(self._sampler, BayesianSampler) else None

    def running(self, assignments: Mapping[str, Value]) -> None:
        """Count a point as running although it was not asked for, as after a restart."""
        self._history.start(self._point(assignments))

    def forget(self, assignments: Mapping[str, Value]) -> None:
        """Withdraw a running point that will have no result. It is not suggested again."""
        self._history.withdraw(self._point(assignments))

    def warm_start(self, observations: Iterable[Observation]) -> int:
        """Let an earlier experiment's results guide the search. Returns how many are of use.

        Its parameters, ranges and metrics may differ, and its values may have drifted.
        """
        usable = [new for old in observations if (new := adapted(self._experiment, old))]
        self._history.earlier += usable
        return len(usable)

    def _point(self, assignments: Mapping[str, Value]) -> Array:
        return self._space.point(checked_assignments(self._experiment, assignments))

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(self._history)])

    def _proposals(self) -> Iterator[Array]:
        if self._history.baseline is not None:
            yield self._history.baseline
        rng = self._random()
        if self._space.axes:
            yield from self._sampler.propose(rng)
        yield from self._space.sample(256, rng)
        yield from self._remaining

    def _every_allowed_point(self) -> Iterator[Array]:
        points = filter(self._space.allows, self._space.every_point())
        first = next(points, None)
        if first is None:
            raise InputError(
                f"No configuration satisfies the constraints of experiment {self._experiment.name}."
                " Loosen a constraint, or widen the parameters' ranges."
            )
        return chain([first], points)
