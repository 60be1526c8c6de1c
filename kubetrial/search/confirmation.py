"""Runs the search's choice and the baseline again, until the evidence decides, and concludes.

The two run side by side, or else take turns, so that noise in the cluster touches both alike. A
candidate that fails, or cannot be shown to keep its bounds, gives way to a safer one. Every answer
is a function of the runs so far, so confirmation resumes after a restart with no state of its own.
"""

import logging
from collections.abc import Mapping, Sequence

from kubetrial.errors import InputError
from kubetrial.files.inference import with_meaning
from kubetrial.search import conclusions
from kubetrial.search.candidates import CandidateChooser
from kubetrial.search.comparison import CandidateComparison, ProofRules
from kubetrial.search.memory_growth import Soak
from kubetrial.search.observations import Observation, without_unprinted
from kubetrial.search.recommendation import Obstacle, Recommendation
from kubetrial.search.side_by_side import (
    at_the_speed_of_the_search,
    controls_of,
    without_shared_trouble,
)
from kubetrial.search.stopping import PODS_A_BATCH, expected_confirmation_runs
from kubetrial.spec import Assignments, Experiment, Value

logger = logging.getLogger(__name__)

_MOST_CANDIDATES = 3
_RUNS_PER_REPEAT = 8
"""Times `repeats`, the cap on all runs. Those that run at the same time count as two."""


class Confirmation:
    """Decides which runs to make after the search, and what they prove.

    Args:
        experiment: what was searched.
        searched: the search's trials.
        repeats: the fewest runs that prove a candidate, which gets at most twice as many. With 3,
            a clear case takes five runs in all. With 0, nothing is run or proven.
        seed: for the model that chooses the candidates.
        soak: what a longer run showed of memory, if there was one.
    """

    def __init__(
        self,
        experiment: Experiment,
        searched: Sequence[Observation],
        repeats: int,
        seed: int = 0,
        soak: Soak | None = None,
    ) -> None:
        if repeats < 0:
            raise InputError(f"The number of confirmation runs must be 0 or more, not {repeats}.")
        searched = tuple(searched)
        experiment = without_unprinted(with_meaning(experiment), searched)
        self._experiment, self._baseline = experiment, experiment.baseline
        self._chooser = CandidateChooser(experiment, searched, seed, soak)
        self._rules = ProofRules(experiment, searched, self._chooser.exact, repeats, soak)
        self._fewest_runs = expected_confirmation_runs(experiment, repeats)
        self._most_runs = _RUNS_PER_REPEAT * repeats
        given = experiment.spec.search.candidate
        self._given = None if given is None else (self._baseline or {}) | given
        """The file's own candidate. No other takes its place, and it need not be a gain."""

    def next(
        self, confirmed: Sequence[Observation], running: Sequence[Mapping[str, Value]]
    ) -> Assignments | None:
        """What to start now, if anything. None with nothing running means that it is over."""
        confirmed = without_shared_trouble(self._experiment, confirmed)
        started = [*(dict(run.assignments) for run in confirmed), *map(dict, running)]
        if self._spent(confirmed, started) >= self._most_runs:
            return None
        if not running and self._awaits_control(confirmed):
            return self._baseline
        candidate = self._candidate(confirmed, started)
        if candidate is None and self._given:
            return None
        if candidate is None:
            worked = any(o.values and o.assignments == self._baseline for o in self._rules.searched)
            due = worked and started.count(self._baseline or {}) < min(self._rules.repeats, 2)
            return self._baseline if due else None
        baseline_is_next = self._baseline and started[-1:] == [candidate.assignments]
        if not self._lacks_runs(candidate, started):
            if running:  # a candidate that ran alone would have the nodes to itself
                return self._baseline if baseline_is_next else None
            if self._is_decided(candidate, confirmed):
                return None
        return self._baseline if baseline_is_next else dict(candidate.assignments)

    def next_batch(self, confirmed: Sequence[Observation], at_once: int) -> list[Assignments]:
        """What to run at the same time, with nothing else running. Empty means that it is over.

        The baseline comes first, and pods of the candidate follow as room allows. Each is one
        more chance to see a start go wrong, and takes no more time.
        """
        due = self.next(confirmed, [])
        if due is None or at_once < 2 or self._baseline is None:
            return [] if due is None else [due]
        candidate = self.candidate(confirmed)
        if candidate is None:
            return [due]
        return [self._baseline, *(dict(candidate) for _ in range(min(at_once - 1, PODS_A_BATCH)))]

    def candidate(self, confirmed: Sequence[Observation]) -> Assignments | None:
        """The settings that are being proven, or None if none are left to try."""
        confirmed = without_shared_trouble(self._experiment, confirmed)
        candidate = self._candidate(confirmed, [dict(run.assignments) for run in confirmed])
        return candidate.assignments if candidate else None

    def runs_left(
        self, confirmed: Sequence[Observation], running: Sequence[Mapping[str, Value]]
    ) -> int:
        """How many more runs will start if the evidence is clear from here on."""
        if self.next(confirmed, running) is None:
            return 0
        confirmed = without_shared_trouble(self._experiment, confirmed)
        started = [*(dict(run.assignments) for run in confirmed), *map(dict, running)]
        candidate = self._candidate(confirmed, started)
        if candidate is None:
            return 1
        first = [*started, candidate.assignments].index(candidate.assignments)
        return max(self._fewest_runs - (len(started) - first), 1)

    def recommendation(self, confirmed: Sequence[Observation]) -> Recommendation | None:
        """The best advice so far, or None if no configuration is known to keep within bounds."""
        unfinished = not confirmed or self.next(confirmed, []) is not None
        confirmed = without_shared_trouble(self._experiment, confirmed)
        rules, started = self._rules, [dict(run.assignments) for run in confirmed]
        candidate = self._candidate(confirmed, started)
        if self._given:
            ours, baseline = (None if unfinished else candidate), self._of_baseline(confirmed)
            return conclusions.of_given(rules, ours, baseline, confirmed)
        if unfinished:
            choice = candidate.assignments if candidate else None
            return conclusions.unconfirmed(rules, choice, confirmed)
        tried = [CandidateComparison(rules, each, confirmed) for each in self._tried(started)]
        return conclusions.conclude(rules, tried, self._of_baseline(confirmed), confirmed)

    def objection(self, confirmed: Sequence[Observation]) -> str:
        """Why the file's own candidate is not recommended, in words. Empty if there is none."""
        if not (self._given and confirmed):
            return ""
        confirmed = without_shared_trouble(self._experiment, confirmed)
        return conclusions.objection(CandidateComparison(self._rules, self._given, confirmed))

    def obstacle(self, confirmed: Sequence[Observation]) -> tuple[Obstacle, str] | None:
        """What stood in the way, with a sentence on it. Ask only if nothing was proven."""
        confirmed = without_shared_trouble(self._experiment, confirmed)
        tried = self._tried([dict(run.assignments) for run in confirmed])
        last = CandidateComparison(self._rules, tried[-1], confirmed) if tried else None
        return conclusions.obstacle(self._rules, last, confirmed)

    def _candidate(
        self, confirmed: Sequence[Observation], started: list[Assignments]
    ) -> CandidateComparison | None:
        """The candidate that started last, or a safer one if the runs have ruled that out."""
        if self._given:
            given = CandidateComparison(self._rules, self._given, confirmed)
            return None if given.runs and given.rejection else given
        tried = self._tried(started)
        if tried:
            latest = CandidateComparison(self._rules, tried[-1], confirmed)
            if not latest.rejection:
                return latest
            logger.debug("Stepping back from %s, which %s.", tried[-1], latest.rejection)
            runs_left = self._most_runs - self._spent(confirmed, started)
            if len(tried) >= _MOST_CANDIDATES or runs_left < self._fewest_runs:
                return None
        results = at_the_speed_of_the_search(self._experiment, self._rules.searched, confirmed)
        choice = self._chooser.choose(tried, results, untried=self._rules.repeats > 0)
        return None if choice is None else CandidateComparison(self._rules, choice, confirmed)

    def _tried(self, started: list[Assignments]) -> list[Assignments]:
        """The candidates, in the order in which they first ran."""
        return [a for i, a in enumerate(started) if a != self._baseline and a not in started[:i]]

    def _awaits_control(self, confirmed: Sequence[Observation]) -> bool:
        """Whether the last run broke a bound in its turn, which a busier machine might explain."""
        if not (self._experiment.spec.search.side_by_side and self._baseline and confirmed):
            return False
        last, controls = confirmed[-1], controls_of(self._experiment, confirmed)
        if last.assignments == self._baseline or len(confirmed) - 1 in controls:
            return False
        candidate = CandidateComparison(self._rules, dict(last.assignments), confirmed)
        return not candidate.unfitness and bool(candidate.broken_in(len(confirmed) - 1))

    def _spent(self, confirmed: Sequence[Observation], started: list[Assignments]) -> int:
        """The runs so far. A batch takes no longer for having more pods, so those are free."""
        controls = controls_of(self._experiment, confirmed)
        return len(started) - len(controls) + len(set(controls.values()))

    def _lacks_runs(self, candidate: CandidateComparison, started: list[Assignments]) -> bool:
        repeats = self._rules.repeats
        if started.count(candidate.assignments) < repeats:
            return True
        if candidate.batches < min(len(candidate.runs), candidate.fewest_batches):
            return True
        return self._baseline is not None and started.count(self._baseline) < min(repeats, 2)

    def _is_decided(self, candidate: CandidateComparison, confirmed: Sequence[Observation]) -> bool:
        """Whether its bounds are proven, and its gain is either proven or out of reach."""
        if candidate.unproven_bounds or self._given:
            return not candidate.unproven_bounds
        baseline, gains = self._of_baseline(confirmed), candidate.gains.values()
        if baseline is None or baseline.fault or any(gain.proven for gain in gains):
            return True
        if not baseline.within_bounds:  # more runs may show that it is at fault
            return len(candidate.runs) >= candidate.most_runs
        return not any(gain.mean > 0 and candidate.can_still_prove(gain) for gain in gains)

    def _of_baseline(self, confirmed: Sequence[Observation]) -> CandidateComparison | None:
        baseline = self._baseline
        return None if baseline is None else CandidateComparison(self._rules, baseline, confirmed)
