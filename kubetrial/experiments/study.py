"""Which trial comes next, and when to stop. It is rebuilt from the stored trials at any time."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from functools import partial

from kubetrial import search
from kubetrial.report import observation_of
from kubetrial.report.timing import seconds_a_trial
from kubetrial.search import Ending, Observation, Recommendation, SearchExhausted
from kubetrial.search.doubts import unless_in_doubt
from kubetrial.spec import Assignments, Experiment
from kubetrial.store import ExperimentPhase, ExperimentRecord, TrialRecord, TrialRole
from kubetrial.trials.events import Progressed

_RECENT = 20


class TrialTotals:
    """Counts an experiment's trials by outcome, and is updated as each one finishes."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.live = 0
        """The trials that have not been lost to the infrastructure."""
        self.spent = 0
        """Those of them that the budget pays for."""
        self.done = 0
        self.last_searched = 0
        """The number of the last trial that is not a confirmation."""
        self._recent: deque[TrialRecord] = deque(maxlen=_RECENT)
        self._baseline: list[TrialRecord] = []
        self._front: list[TrialRecord] = []

    def add(self, trial: TrialRecord) -> None:
        self._count(trial, 1)
        if trial.role != TrialRole.CONFIRM:
            self.last_searched = trial.number

    def decide(self, trial: TrialRecord) -> None:
        """Once for each trial that was added, when it has its verdict."""
        if not trial.counts:
            return self._count(trial, -1)
        self.done += 1
        self._recent.append(trial)
        if (
            trial.values
            and trial.role != TrialRole.CONFIRM
            and self._experiment.admits(trial.assignments)
        ):
            self._compare(trial)
        return None

    @property
    def best(self) -> TrialRecord | None:
        """Only the front can hold it, and only the baseline bears on which of those it is."""
        trials = sorted((*self._baseline, *self._front), key=lambda trial: trial.number)
        index = search.best_observed(self._experiment, list(map(observation_of, trials)))
        return None if index is None else trials[index]

    @property
    def seconds_a_trial(self) -> float | None:
        return seconds_a_trial(self._recent)

    def _count(self, trial: TrialRecord, change: int) -> None:
        self.live += change
        if trial.role != TrialRole.CONFIRM and not trial.requested:
            self.spent += change

    def _compare(self, trial: TrialRecord) -> None:
        if not self._baseline and trial.assignments == self._experiment.baseline:
            self._baseline.append(trial)
        trials = [*self._baseline, *self._front, trial]  # relative bounds need the baseline
        front = search.pareto_front(self._experiment, list(map(observation_of, trials)))
        distinct: dict[tuple[float, ...], TrialRecord] = {}
        for each in (trials[index] for index in front):
            distinct.setdefault(
                tuple(each.measured[m.name] for m in self._experiment.objectives), each
            )
        self._front = list(distinct.values())


log = logging.getLogger(__name__)


_BASELINE_TRIES = 2


class Study:
    """Chooses an experiment's trials, first the search's and then confirmation's, and concludes."""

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
        self._observe = partial(observation_of, experiment=self._experiment)
        self._trials = {trial.number: trial for trial in trials}
        self._totals = TrialTotals(self._experiment)
        for trial in trials:
            self._totals.add(trial)
            if trial.decided:
                self._totals.decide(trial)
        self._fresh: deque[Observation] = deque(
            maxlen=self._experiment.spec.search.max_consecutive_failures
        )
        self._waiting = False
        """Whether the search has nothing worth starting unless a running trial shows otherwise."""
        self._baseline_tries = 0
        self._confirmation: search.Confirmation | None = None
        self._optimizer = search.Optimizer(self._experiment, self._settings.seed)
        # Results from outside ranges that have since been narrowed only guide the search.
        outside = [t for t in trials if t.counts and not self._experiment.admits(t.assignments)]
        if guides := [*earlier, *map(self._observe, outside)]:
            self._optimizer.warm_start(guides)
        self._replay(self._searched())
        # Failures in a row are counted from this run's start, or it could never be resumed.
        reached = search.stop_reason(self._experiment, self._observed(self._searched()))
        self.ending = reached if reached and not reached.failed else None
        """Why the search has ended before its budget, if it has."""
        if self._confirming() and self._searching():  # decided as it was then, before those runs
            self.ending = self._optimizer.stop_reason()
        self._replay(self._confirming())

    def suggest(self, elapsed: float) -> TrialRecord | None:
        """The search's next trial, starting with the baseline.

        None if the search is over, or has to wait for a running trial.
        """
        limit = self._experiment.spec.search.max_duration
        if self._searching() and limit is not None and elapsed >= limit:
            message = f"The search used up its maxDuration of {limit:g} s."
            self.ending = Ending(message, failed=False)
        if self._only_requested or self._waiting or not self._searching():
            return None
        if self._awaits_baseline():
            return self._baseline_alone()
        if converged := self._optimizer.stop_reason():
            self._waiting = bool(self._running())
            self.ending = None if self._waiting else converged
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
        """The next run of a candidate or the baseline, once the search's trials have ended."""
        running = self._running()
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
        self._trials[trial.number], self._waiting = trial, False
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
        self._fresh.append(self._observe(trial))
        self.ending = self.ending or search.stop_reason(self._experiment, [*self._fresh])

    def recommendation(self) -> Recommendation | None:
        best = self._confirmer().recommendation(self._observed(self._confirming()))
        return best and unless_in_doubt(
            self._experiment, best, self._observed([*self._trials.values()])
        )

    def conclusion(self) -> tuple[ExperimentPhase, str, Recommendation | None]:
        """The final phase of the experiment, a message that explains it, and the recommendation."""
        best, ending = self.recommendation(), self.ending
        messages, failed = [ending.message] if ending else [], bool(ending and ending.failed)
        if not any(trial.values for trial in self._trials.values()):
            messages, failed = [*messages, "No trial produced values."], True
        elif not best:
            objection = self._confirmer().objection(self._observed(self._confirming()))
            messages.append(objection or "No configuration held within bounds.")
        phase = ExperimentPhase.FAILED if failed else ExperimentPhase.COMPLETED
        return phase, " ".join(messages), best

    def trials_left(self) -> int:
        """How many more trials are expected to start, confirmation included."""
        if self._only_requested or (self.ending and self.ending.failed):
            return 0
        proof = search.expected_confirmation_runs(self._experiment, self._settings.confirm)
        if self._searching():
            unspent = self._experiment.budget - self._totals.spent
            return min(unspent, self._optimizer.trials_left() or unspent) + proof
        if not (confirming := self._confirming()) or self._running(self._searched()):
            return proof
        running = [trial.assignments for trial in self._running(confirming)]
        return self._confirmer().runs_left(self._observed(confirming), running)

    def progress(self, at_once: int) -> Progressed:
        totals = self._totals
        total, each = totals.live + self.trials_left(), totals.seconds_a_trial
        left = each and each * math.ceil((total - totals.done) / max(at_once, 1))
        return Progressed(totals.done, total, None if self._confirming() else totals.best, left)

    def _awaits_baseline(self) -> bool:
        """Whether a bound is relative to the baseline, and that has no values yet."""
        baseline, metrics = self._experiment.baseline, self._experiment.spec.metrics
        return any(metric.has_relative_bound for metric in metrics) and not any(
            trial.values and trial.assignments == baseline for trial in self._searched()
        )

    def _baseline_alone(self) -> TrialRecord | None:
        """Nothing runs beside it, as no other trial could be judged yet."""
        if self._running() or (baseline := self._experiment.baseline) is None:
            return None
        if self._baseline_tries == _BASELINE_TRIES:
            message = "The baseline produced no values, and the bounds are relative to it."
            self.ending = Ending(f"{message} Fix the cause, and run again.", failed=True)
            return None
        self._baseline_tries += 1
        self._optimizer.running(baseline)
        return self._add(TrialRole.BASELINE, baseline)

    def _running(self, among: Sequence[TrialRecord] | None = None) -> list[TrialRecord]:
        return [t for t in (self._trials.values() if among is None else among) if not t.decided]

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
        return [self._observe(trial) for trial in self._eligible(trials)]

    def _replay(self, trials: Sequence[TrialRecord]) -> None:
        for trial in (t for t in trials if self._experiment.admits(t.assignments)):
            if trial.counts:
                self._tell(trial)
            elif not trial.decided:
                self._optimizer.running(trial.assignments)

    def _tell(self, trial: TrialRecord) -> None:
        seen = self._observe(trial)
        self._optimizer.tell(seen.assignments, seen.values, seen.errors, seen.usage)

    def _add(self, role: TrialRole, assignments: Assignments) -> TrialRecord:
        trial = TrialRecord(number=len(self._trials) + 1, role=role, assignments=assignments)
        self._trials[trial.number] = trial
        self._totals.add(trial)
        log.debug("trial %d is a %s trial of %s", trial.number, role, assignments)
        return trial
