"""The algorithms that `search.algorithm` names, behind one interface."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np

from kubetrial.search.algorithms.blind import Grid, Random
from kubetrial.search.algorithms.guided import Guided
from kubetrial.search.algorithms.stock import Stock
from kubetrial.search.axis import Array
from kubetrial.search.history import History


class Algorithm(Protocol):
    def propose(self, rng: np.random.Generator) -> Iterable[Array]:
        """Points, best first. The caller takes the first that is new and allowed."""


ALGORITHMS: dict[str, Callable[[History], Algorithm]] = {
    "auto": Guided,
    "gp": partial(Stock, estimator="GP"),
    "forest": partial(Stock, estimator="ET"),
    "random": Random,
    "grid": Grid,
}
