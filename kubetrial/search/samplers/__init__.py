"""The samplers that `search.algorithm` names, behind one interface.

Read `bayesian.py` first, which is the default. It hands over to `rightsizing.py` when usage is
measured.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.samplers.bayesian import BayesianSampler
from kubetrial.search.samplers.random_and_grid import GridSampler, RandomSampler
from kubetrial.search.samplers.scikit_optimize import SkoptSampler


class Sampler(Protocol):
    """Proposes the points to try, from the history that it was made with."""

    def propose(self, rng: np.random.Generator) -> Iterable[Array]:
        """Points, best first. The caller takes the first that is new and allowed."""


SAMPLERS: dict[str, Callable[[SearchHistory], Sampler]] = {
    "auto": BayesianSampler,
    "gp": partial(SkoptSampler, estimator="GP"),
    "forest": partial(SkoptSampler, estimator="ET"),
    "random": RandomSampler,
    "grid": GridSampler,
}
