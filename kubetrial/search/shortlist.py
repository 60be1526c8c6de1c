"""Rank the configurations that the search tried."""

from collections.abc import Sequence

from kubetrial.search.observations import Observation, best_observed
from kubetrial.spec import Assignments, Experiment


class Shortlist:
    def __init__(
        self, experiment: Experiment, searched: Sequence[Observation], length: int
    ) -> None:
        self.exact: frozenset[str] = frozenset()
        self.candidates: list[Assignments] = []
        left = [o for o in searched if o.assignments != experiment.baseline]
        while len(self.candidates) < length and (i := best_observed(experiment, left)) is not None:
            self.candidates.append(dict(left[i].assignments))
            left = [o for o in left if o.assignments != self.candidates[-1]]
