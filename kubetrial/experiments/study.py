"""Which trial comes next, and when to stop. It is rebuilt from the stored trials at any time."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from functools import partial

from kubetrial import search
from kubetrial.experiments.totals import TrialTotals
from kubetrial.report import observation_of
from kubetrial.search import Ending, Observation, Recommendation, SearchExhausted
from kubetrial.search.doubts import unless_in_doubt
from kubetrial.search.memory_growth import Soak, climbing, endangered
from kubetrial.search.observations import as_if_beside
from kubetrial.search.recommendation import Obstacle
from kubetrial.search.side_by_side import without_shared_trouble
from kubetrial.spec import Assignments, Metric
from kubetrial.spec.reasons import Reason
from kubetrial.store import ExperimentPhase, ExperimentRecord, TrialRecord, TrialRole
from kubetrial.trials.controls import control_of, most_together
from kubetrial.trials.events import Progressed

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
        self._obstacle: Obstacle | None = None
        self._batch: list[TrialRecord] = []
        """The latest trials that were to run at the same time."""
        self._unstarted: deque[TrialRecord] = deque()
        self._room = self._experiment.at_once
        """The most trials in a batch. It falls when the cluster turns out to hold fewer."""
        # Results from outside ranges that have since been narrowed only guide the search.
        outside = [t for t in trials if t.counts and not self._experiment.admits(t.assignments)]
        self._guides = [*earlier, *map(self._observe, outside)]
        self._rebuild_optimizer()
        # Failures in a row are counted from this run's start, or it could never be resumed.
        reached = search.stop_reason(self._experiment, self._search_results())
        self.ending = reached if reached and not reached.failed else None
        """Why the search has ended before its budget, if it has."""
        if self._confirming() and self._searching():  # decided as it was then, before those runs
            self.ending = self._optimizer.stop_reason()
        self._replay(self._confirming())

    def next_trial(self, elapsed: float, at_once: int) -> TrialRecord | None:
        """The next trial to start. Side by side, all of a batch come one straight after another."""
        if self._only_requested or (self.ending and self.ending.failed):
            return None
        is_between_batches = not self._running([*self._searched(), *self._confirming()])
        if is_between_batches and (settings := self._settings_to_soak()):
            return self._add(TrialRole.SOAK, settings)
        if not self._experiment.spec.search.side_by_side:
            return self.suggest(elapsed) or self.confirm()
        if is_between_batches:
            self._batch = self._next_batch(elapsed, at_once)
            self._unstarted = deque(self._batch)
        return self._unstarted.popleft() if self._unstarted else None

    def suggest(self, elapsed: float) -> TrialRecord | None:
        """The search's next trial, starting with the baseline.

        None if the search is over, or has to wait for a running trial.
        """
        if not self._search_goes_on(elapsed):
            return None
        if self._awaits_baseline():
            return self._baseline_alone()
        return self._ask()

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
        if trial.role == TrialRole.SOAK:
            self._confirmation = None
        if known or not (trial.in_search and self._experiment.admits(trial.assignments)):
            return
        if not trial.counts:
            self._optimizer.forget(trial.assignments)
            return
        if trial.reason == Reason.LOAD_PROVES_NOTHING and trial.role == TrialRole.BASELINE:
            # It would be the same in every other run, and be taken for the fault of its settings.
            self.ending = Ending(f"The load proves nothing: {trial.message}.", failed=True)
        self._tell(trial)
        self._fresh.append(self._comparable(trial))
        self.ending = self.ending or search.stop_reason(self._experiment, [*self._fresh])

    def halt(self, obstacle: Obstacle, message: str) -> None:
        """Start no more trials, and recommend nothing."""
        self._obstacle, self.ending = obstacle, Ending(message, failed=True)

    def recommendation(self) -> Recommendation | None:
        if self._obstacle:
            return None
        best = self._confirmer().recommendation(self._observed(self._confirming()))
        runs = self._observed([*self._searched(), *self._confirming()])
        return best and unless_in_doubt(self._experiment, best, runs, self._soak())

    def obstacle(self, best: Recommendation | None) -> tuple[Obstacle, str] | None:
        """What stood in the way of a proof, with a sentence on it, given the recommendation."""
        if self._obstacle:
            return self._obstacle, ""
        proof = self._experiment.spec.search
        if (best and best.confidence is not None) or not self._settings.confirm:
            return None
        if not (proof.side_by_side or proof.candidate):  # whose summary says all that is known
            return None
        return self._confirmer().obstacle(self._observed(self._confirming()))

    def conclusion(self) -> tuple[ExperimentPhase, str, Recommendation | None]:
        """The final phase of the experiment, a message that explains it, and the recommendation."""
        best, ending = self.recommendation(), self.ending
        messages, failed = [ending.message] if ending else [], bool(ending and ending.failed)
        if not any(trial.values for trial in self._trials.values()):
            messages, failed = [*messages, "No trial produced values."], True
        elif not best and not self._obstacle:
            objection = self._confirmer().objection(self._observed(self._confirming()))
            messages.append(objection or "No configuration held within bounds.")
        _, cause = self.obstacle(best) or (None, "")
        if cause not in " ".join([*messages, best.summary if best else ""]):
            messages.append(cause)
        phase = ExperimentPhase.FAILED if failed else ExperimentPhase.COMPLETED
        return phase, " ".join(messages), best

    def trials_left(self) -> int:
        """How many more trials are expected to start, confirmation included."""
        if self._only_requested or (self.ending and self.ending.failed):
            return 0
        proof = search.expected_confirmation_runs(self._experiment, self._settings.confirm)
        in_batches = self._experiment.spec.search.side_by_side and self._room > 1
        if in_batches and proof:
            pods = min(self._room - 1, search.PODS_A_BATCH)
            proof = search.expected_batches(self._settings.confirm, pods) * (pods + 1)
        if self._searching():
            unspent = self._experiment.budget - self._totals.spent
            left = min(unspent, self._optimizer.trials_left() or unspent)
            controls = math.ceil(left / (self._room - 1)) if in_batches else 0
            return left + controls + proof
        if not (confirming := self._confirming()) or self._running(self._searched()):
            return proof
        if in_batches:
            return max(proof - len(confirming), 0)
        running = [trial.assignments for trial in self._running(confirming)]
        return self._confirmer().runs_left(self._observed(confirming), running)

    def progress(self, at_once: int) -> Progressed:
        totals = self._totals
        total, each = totals.live + self.trials_left(), totals.seconds_a_trial
        left = each and each * math.ceil((total - totals.done) / max(at_once, 1))
        return Progressed(totals.done, total, None if self._confirming() else totals.best, left)

    def _next_batch(self, elapsed: float, at_once: int) -> list[TrialRecord]:
        """The trials to run at the same time, beside a soak if one is running.

        The proof does not wait for the soak. If that shows a need for more memory than the
        candidate has, a safer one takes its place.
        """
        ended = [self._trials[trial.number] for trial in self._batch]
        if (together := most_together(ended)) < len(ended):
            log.debug("only %d of %d trials ran at the same time", together, len(ended))
            self._room = together
        self._room = min(self._room, at_once)
        room = min(self._room, at_once - len(self._running()))
        if room < 1:
            return []
        if batch := self._search_batch(elapsed, room):
            return batch
        if self.ending and self.ending.failed:
            return []
        planned = self._confirmer().next_batch(self._observed(self._confirming()), room)
        return [self._add(TrialRole.CONFIRM, assignments) for assignments in planned]

    def _search_batch(self, elapsed: float, room: int) -> list[TrialRecord]:
        """A control and the trials beside it. In turns, a control only follows a broken bound."""
        baseline, searched = self._experiment.baseline, self._searched()
        if not self._searching():
            return []
        if baseline is None or not searched or self._awaits_baseline():
            return list(filter(None, [self.suggest(elapsed)]))
        compared = {metric.name for metric in self._compared_metrics()}
        last, before = searched[-1], control_of(self._experiment, searched[-1], searched)
        if last.broken_metric in compared and not (before and most_together([last, before]) > 1):
            return [self._add(TrialRole.CONTROL, baseline)]

        self._rebuild_optimizer()  # a later control may have changed what a trial shows
        if not self._search_goes_on(elapsed):
            return []
        batch = [self._add(TrialRole.CONTROL, baseline)] if room > 1 and compared else []
        # The first trial is worth the batch's time, so the others cost nothing more.
        while len(batch) < room and self._searching() and (trial := self._ask()):
            batch.append(trial)
        return batch

    def _ask(self) -> TrialRecord | None:
        try:
            assignments = self._optimizer.ask()
        except SearchExhausted:
            self.ending = Ending("Every allowed configuration has been tried.", failed=False)
            return None
        tried = (t.assignments for t in self._trials.values() if t.fault != "infrastructure")
        is_baseline = assignments == self._experiment.baseline and assignments not in tried
        return self._add(TrialRole.BASELINE if is_baseline else TrialRole.SEARCH, assignments)

    def _search_goes_on(self, elapsed: float) -> bool:
        """Whether another trial is worth starting now. It ends the search if none ever will be."""
        limit = self._experiment.spec.search.max_duration
        if self._searching() and limit is not None and elapsed >= limit:
            message = f"The search used up its maxDuration of {limit:g} s."
            self.ending = Ending(message, failed=False)
        if self._only_requested or self._waiting or not self._searching():
            return False
        if not self._awaits_baseline() and (converged := self._optimizer.stop_reason()):
            self._waiting = any(trial.in_search for trial in self._running())
            self.ending = None if self._waiting else converged
            return False
        return True

    def _settings_to_soak(self) -> Assignments | None:
        """The settings whose memory calls for the one long run, if it has not been made."""
        spec, baseline = self._experiment.spec, self._experiment.baseline
        made = any(trial.role == TrialRole.SOAK for trial in self._trials.values())
        if made or not (spec.search.soak and self._settings.confirm):
            return None
        runs = self._observed([*self._searched(), *self._confirming()])
        today = [run for run in runs if run.values and run.assignments == baseline]
        if not (confirmed := self._observed(self._confirming())):
            may_lower_memory = any(p.role == "memory" and not p.constant for p in spec.parameters)
            is_searched = may_lower_memory and not spec.search.candidate
            return baseline if is_searched and climbing(today) else None
        candidate = self._confirmer().candidate(confirmed)
        own = [run for run in runs if run.values and run.assignments == candidate]
        return candidate if endangered(own, today) else None

    def _soak(self) -> Soak | None:
        soaks = self._observed([t for t in self._trials.values() if t.role == TrialRole.SOAK])
        short_runs = self._observed([*self._searched(), *self._confirming()])
        return Soak(self._experiment, soaks[0], short_runs) if soaks else None

    def _compared_metrics(self) -> list[Metric]:
        """Those that can only be judged against a run of the baseline."""
        return [
            m for m in self._experiment.spec.metrics if m.has_relative_bound or m.type == "load"
        ]

    def _awaits_baseline(self) -> bool:
        """Whether a bound is relative to the baseline, and that has no values yet."""
        baseline = self._experiment.baseline
        return bool(self._compared_metrics()) and not any(
            trial.values and trial.assignments == baseline for trial in self._searched()
        )

    def _baseline_alone(self) -> TrialRecord | None:
        """Nothing runs beside it, as no other trial could be judged yet."""
        if self._running() or (baseline := self._experiment.baseline) is None:
            return None
        last = self._searched()[-1] if self._baseline_tries else None
        if last and self._baseline_tries == _BASELINE_TRIES:
            message = "The baseline produced no values, and the bounds are relative to it."
            obstacle: Obstacle = "cluster busy" if last.lacked_room else "baseline fails"
            self.halt(obstacle, f"{message} Fix the cause, and run again.")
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
        trials = list(self._trials.values())[: self._totals.last_searched]
        return [trial for trial in trials if trial.role != TrialRole.SOAK]

    def _confirming(self) -> list[TrialRecord]:
        trials = list(self._trials.values())[self._totals.last_searched :]
        return [trial for trial in trials if trial.role != TrialRole.SOAK]

    def _confirmer(self) -> "search.Confirmation":
        if self._confirmation is None:
            searched, settings = self._search_results(), self._settings
            self._confirmation = search.Confirmation(
                self._experiment, searched, settings.confirm, settings.seed, self._soak()
            )
        return self._confirmation

    def _eligible(self, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
        return [t for t in trials if t.counts and self._experiment.admits(t.assignments)]

    def _observed(self, trials: Sequence[TrialRecord]) -> list[Observation]:
        return [self._observe(trial) for trial in self._eligible(trials)]

    def _search_results(self) -> list[Observation]:
        trials = self._eligible(self._searched())
        return [self._comparable(trial) for trial in trials if trial.role != TrialRole.CONTROL]

    def _comparable(self, trial: TrialRecord) -> Observation:
        """What the trial would have measured on a calm node, beside the baseline's first run."""
        seen, baseline = self._observe(trial), self._experiment.baseline
        if not self._experiment.spec.search.side_by_side:
            return seen
        trials = list(self._trials.values())
        first = next((t for t in trials if t.values and t.assignments == baseline), None)
        control = control_of(self._experiment, trial, trials)
        if first is None or control is None:
            return seen
        beside = observation_of(control)
        if trial.number != control.number:
            others = (
                observation_of(t) for t in trials if t.role == TrialRole.SEARCH and t != trial
            )
            batch = [seen, beside, *filter(beside.ran_beside, others)]
            seen, beside, *_ = without_shared_trouble(self._experiment, batch)
        return as_if_beside(self._experiment, seen, beside, observation_of(first))

    def _rebuild_optimizer(self) -> None:
        self._optimizer = search.Optimizer(self._experiment, self._settings.seed)
        if self._guides:
            self._optimizer.warm_start(self._guides)
        self._replay(self._searched())

    def _replay(self, trials: Sequence[TrialRecord]) -> None:
        for trial in trials:
            if trial.role == TrialRole.CONTROL or not self._experiment.admits(trial.assignments):
                continue
            if trial.counts:
                self._tell(trial)
            elif not trial.decided:
                self._optimizer.running(trial.assignments)

    def _tell(self, trial: TrialRecord) -> None:
        seen = self._comparable(trial)
        self._optimizer.tell(seen.assignments, seen.values, seen.errors, seen.usage)

    def _add(self, role: TrialRole, assignments: Assignments) -> TrialRecord:
        trial = TrialRecord(number=len(self._trials) + 1, role=role, assignments=assignments)
        self._trials[trial.number] = trial
        self._totals.add(trial)
        log.debug("trial %d is a %s trial of %s", trial.number, role, assignments)
        return trial
