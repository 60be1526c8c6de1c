"""Which trial comes next, and when to stop. It is rebuilt from the stored trials at any time."""

import logging
from collections import deque
from collections.abc import Sequence

from kubetrial import search
from kubetrial.experiments.totals import TrialTotals
from kubetrial.report import observation_of
from kubetrial.search import Ending, Observation, Recommendation, SearchExhausted
from kubetrial.spec import Assignments
from kubetrial.store import ExperimentPhase, ExperimentRecord, TrialRecord, TrialRole
from kubetrial.trials.events import Progressed

log = logging.getLogger(__name__)


class Study:
    def __init__(
        self,
        record: ExperimentRecord,
        trials: Sequence[TrialRecord],
        earlier: Sequence[Observation],
        *,
        only_requested: bool = False,
    ) -> None:
        self._only_requested = only_requested
        self._experiment, self._settings = record.definition, record.settings
        self._trials = {trial.number: trial for trial in trials}
        self._totals = TrialTotals(self._experiment)
        for trial in trials:
            self._totals.add(trial)
            if trial.decided:
                self._totals.decide(trial)
        self._fresh: deque[Observation] = deque(
            maxlen=self._experiment.spec.search.max_consecutive_failures
        )
        self._confirmation: search.Confirmation | None = None
        self._optimizer = search.Optimizer(self._experiment, self._settings.seed)
        # Results from outside ranges that have since been narrowed only guide the search.
        outside = [t for t in trials if t.counts and not self._experiment.admits(t.assignments)]
        if guides := [*earlier, *map(observation_of, outside)]:
            self._optimizer.warm_start(guides)
        for trial in (t for t in trials if self._experiment.admits(t.assignments)):
            if trial.counts:
                self._tell(trial)
            elif not trial.decided:
                self._optimizer.running(trial.assignments)
        # Failures in a row are counted from this run's start, or it could never be resumed.
        reached = search.stop_reason(self._experiment, self._observed(self._searched()))
        self.ending = reached if reached and not reached.failed else None
        """Why the search has ended before its budget, if it has."""

    def suggest(self, elapsed: float) -> TrialRecord | None:
        """The search's next trial, starting with the baseline, or None once the search is over."""
        limit = self._experiment.spec.search.max_duration
        if self._searching() and limit is not None and elapsed >= limit:
            message = f"The search used up its maxDuration of {limit:g} s."
            self.ending = Ending(message, failed=False)
        if self._only_requested or not self._searching():
            return None
        try:
            assignments = self._optimizer.ask()
        except SearchExhausted:
            self.ending = Ending("Every allowed configuration has been tried.", failed=False)
            return None
        tried = (t.assignments for t in self._trials.values() if t.fault != "infrastructure")
        is_baseline = assignments == self._experiment.baseline and assignments not in tried
        return self._add(TrialRole.BASELINE if is_baseline else TrialRole.SEARCH, assignments)

    def confirm(self) -> TrialRecord | None:
        """The next repeat of the winner or the baseline, once the search's trials have ended."""
        running = [trial for trial in self._trials.values() if not trial.decided]
        if self._only_requested or (self.ending and self.ending.failed):
            return None
        if any(trial.role != TrialRole.CONFIRM for trial in running):
            return None
        confirmed = self._observed(self._confirming())
        again = self._confirmer().next(confirmed, [trial.assignments for trial in running])
        return None if again is None else self._add(TrialRole.CONFIRM, again)

    def tell(self, trial: TrialRecord) -> None:
        """Learn a trial's verdict."""
        known = self._trials[trial.number].decided
        self._trials[trial.number] = trial
        if not known:
            self._totals.decide(trial)
        if (
            known
            or trial.role == TrialRole.CONFIRM
            or not self._experiment.admits(trial.assignments)
        ):
            return
        if not trial.counts:
            self._optimizer.forget(trial.assignments)
            return
        self._tell(trial)
        self._fresh.append(observation_of(trial))
        self.ending = self.ending or search.stop_reason(self._experiment, [*self._fresh])

    def recommendation(self) -> Recommendation | None:
        return self._confirmer().recommendation(self._observed(self._confirming()))

    def conclusion(self) -> tuple[ExperimentPhase, str, Recommendation | None]:
        """The final phase of the experiment, a message that explains it, and the recommendation."""
        best, ending = self.recommendation(), self.ending
        messages, failed = [ending.message] if ending else [], bool(ending and ending.failed)
        if not any(trial.values for trial in self._trials.values()):
            messages, failed = [*messages, "No trial produced values."], True
        elif not best:
            messages.append("No configuration held within bounds.")
        phase = ExperimentPhase.FAILED if failed else ExperimentPhase.COMPLETED
        return phase, " ".join(messages), best

    def progress(self, at_once: int) -> Progressed:
        totals = self._totals
        to_search = self._experiment.budget - totals.spent if self._searching() else 0
        repeats = self._settings.confirm * (2 if self._experiment.baseline else 1)
        confirming = 0 if to_search else len(self._trials) - totals.last_searched
        to_come = 0 if self._only_requested else to_search + max(repeats - confirming, 0)
        total, each = totals.live + to_come, totals.seconds_a_trial
        left = each and each * -((totals.done - total) // max(at_once, 1))
        return Progressed(totals.done, total, totals.best, left)

    def _searching(self) -> bool:
        return self.ending is None and self._totals.spent < self._experiment.budget

    def _searched(self) -> list[TrialRecord]:
        """Every trial up to the last of the search, an earlier budget's confirmation included."""
        return list(self._trials.values())[: self._totals.last_searched]

    def _confirming(self) -> list[TrialRecord]:
        return list(self._trials.values())[self._totals.last_searched :]

    def _confirmer(self) -> "search.Confirmation":
        if self._confirmation is None:
            searched, settings = self._observed(self._searched()), self._settings
            self._confirmation = search.Confirmation(
                self._experiment, searched, settings.confirm, settings.seed
            )
        return self._confirmation

    def _eligible(self, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
        return [t for t in trials if t.counts and self._experiment.admits(t.assignments)]

    def _observed(self, trials: Sequence[TrialRecord]) -> list[Observation]:
        return [observation_of(trial) for trial in self._eligible(trials)]

    def _tell(self, trial: TrialRecord) -> None:
        seen = observation_of(trial)
        self._optimizer.tell(seen.assignments, seen.values, seen.errors)

    def _add(self, role: TrialRole, assignments: Assignments) -> TrialRecord:
        trial = TrialRecord(number=len(self._trials) + 1, role=role, assignments=assignments)
        self._trials[trial.number] = trial
        self._totals.add(trial)
        log.debug("trial %d is a %s trial of %s", trial.number, role, assignments)
        return trial
