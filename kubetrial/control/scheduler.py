"""Keeps every place busy with a trial, and decides what happens when an attempt ends.

Trials run in threads, each through a launcher that the flow provides. Whether a launcher returns
or raises says little, as Prefect may fail around a trial that went well, so the outcome is always
read from the store.
"""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Self

from kubetrial.control import status
from kubetrial.control.campaign import Campaign
from kubetrial.control.run import Run
from kubetrial.errors import NO_ROOM, Fault, KubetrialError, Stopped
from kubetrial.store import StoreError, TrialRecord

Launcher = Callable[[int], object]

ATTEMPTS = 3
"""Attempts at one trial that the infrastructure may spoil, before we go on without it."""
ABANDONED_IN_A_ROW = 3
_LAUNCH_ATTEMPTS = 15  # about five minutes for Prefect's server to come back


class Scheduler:
    def __init__(self, run: Run, launch: Launcher) -> None:
        self._run, self._launch = run, launch
        self._pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="trial")
        self._flying: dict[Future[object], TrialRecord] = {}
        self._before = run.record
        self._queue = self._waiting()
        self._faults: Counter[int] = Counter()
        self._misfires: Counter[int] = Counter()
        self._abandoned = 0
        self._places: list[str] | None = None
        self._generation = 0
        self._at_once = 0
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._run.stop.set()
        self._pool.shutdown()

    def run_trials(self) -> None:
        """Search, and then confirm, until there is nothing left to start."""
        run = self._run
        paused_from_the_start = run.record.definition.at_once == 0
        try:
            while True:
                self._follow_changes()
                self._fill()
                run.stop.check()
                if self._flying:
                    self._reap()
                elif self._at_once or paused_from_the_start:
                    return self._conclude()
                else:
                    self._sit_out_pause()
        except Stopped as stopped:
            raise run.error or stopped from None

    def _waiting(self) -> list[TrialRecord]:
        """What an earlier run left unfinished or, if trials are requested, just those."""
        run, trials = self._run, self._run.trials.all()
        added = [
            TrialRecord(number=number, role="search", assignments=assignments, requested=True)
            for number, assignments in enumerate(run.requested, len(trials) + 1)
        ]
        for trial in added:
            run.save(trial)
        return added or [trial for trial in trials if trial.finished_at is None]

    def _follow_changes(self) -> None:
        run = self._run
        with suppress(StoreError):
            run.refresh()
        run.stop.check()
        if (record := run.record).generation != self._generation:
            self._generation, self._places = record.generation, None
            self._at_once = record.definition.at_once if record.wanted == "run" else 0
            self._queue = [self._dropped_if_outside(trial) for trial in self._queue]
            self._campaign = Campaign(
                record, run.trials.all(), run.earlier, only_requested=bool(run.requested)
            )
            outdated = {} if run.requested else {"recommendation": None}
            run.set_phase("Running" if self._at_once else "Pausing", **outdated)
            run.emit(self._campaign.progress(self._at_once))

    def _dropped_if_outside(self, trial: TrialRecord) -> TrialRecord:
        """Ranges are narrowed for a reason, so a waiting trial outside them is only torn down."""
        if not (trial.decided or self._run.record.definition.admits(trial.assignments)):
            fault = Fault("OutOfRange", "the experiment no longer allows these assignments")
            trial = status.failed(trial, fault, "infrastructure")
            self._run.save(trial)
        return trial

    def _fill(self) -> None:
        run = self._run
        while len(self._flying) < self._at_once and not run.stop.is_set():
            if self._places is not None and not self._free():
                return
            if not self._queue:
                if (trial := self._campaign.next(time.monotonic() - self._began)) is None:
                    return
                run.save(trial)
                self._queue.append(trial)
            if self._places is None:  # only now, so that a finished experiment touches nothing
                self._places = run.site.places(run.record.definition)
            if free := self._free():
                self._start(free)

    def _free(self) -> list[str]:
        busy = {trial.namespace for trial in self._flying.values()}
        return [place for place in self._places or () if place not in busy]

    def _start(self, free: list[str]) -> None:
        """A trial that has been somewhere goes back there, where its Job may still be running."""
        trial = next((t for t in self._queue if t.namespace in free), self._queue[0])
        self._queue.remove(trial)
        if trial.namespace not in free and not trial.decided:
            trial = trial.but(namespace=free[0])
            self._run.save(trial, quietly=True)
        setbacks = self._faults[trial.number] + self._misfires[trial.number]

        def launch() -> object:
            self._run.stop.sleep(min(2**setbacks, 30) if setbacks else 0)
            return self._launch(trial.number)

        self._flying[self._pool.submit(copy_context().run, launch)] = trial

    def _reap(self) -> None:
        for future in wait(self._flying, timeout=0.25, return_when=FIRST_COMPLETED).done:
            launched = self._flying.pop(future)
            self._run.stop.check()
            trial = self._run.trials.get(launched.number)
            if trial.finished_at:
                self._abandoned = 0
                self._settle(trial)
            elif trial.phase == status.RETRYING and trial != launched:
                self._after_fault(trial)
            else:
                self._after_misfire(trial, future.exception())

    def _settle(self, trial: TrialRecord) -> None:
        self._campaign.settle(trial)
        self._run.emit(self._campaign.progress(len(self._places or ()) or self._at_once))

    def _after_fault(self, trial: TrialRecord) -> None:
        self._places = None  # one of them may be what was lost
        self._faults[trial.number] += 1
        if self._faults[trial.number] < ATTEMPTS and trial.reason != NO_ROOM:  # room was awaited
            self._queue.insert(0, trial)
            return
        fault = Fault(trial.reason, trial.message, trial.logs)
        trial = status.torn_down(status.failed(trial, fault, "infrastructure"))
        self._run.save(trial)
        self._settle(trial)
        self._abandoned += 1
        ever_worked = any(other.values for other in self._run.trials.all())
        if self._abandoned >= ABANDONED_IN_A_ROW or not (ever_worked or trial.reason == NO_ROOM):
            raise KubetrialError(
                f"trial {trial.number} could not be measured, through no fault of its settings: "
                f"{fault}\nPut that right and run it again; no budget was spent on it."
            )

    def _after_misfire(self, trial: TrialRecord, error: BaseException | None) -> None:
        self._misfires[trial.number] += 1
        said = f"trial {trial.number} did not run to its end ({error or 'no reason was given'})"
        if self._misfires[trial.number] >= _LAUNCH_ATTEMPTS:
            raise KubetrialError(f"{said}; check Prefect's server, and run it again")
        self._run.warn(f"{said}; trying again")
        self._queue.insert(0, trial)

    def _sit_out_pause(self) -> None:
        run = self._run
        run.site.restore()
        run.set_phase("Paused", f"`kubetrial resume {run.record.name}` goes on")
        paused = time.monotonic()
        while run.record.generation == self._generation:
            run.stop.sleep(0.2)
        self._began += time.monotonic() - paused

    def _conclude(self) -> None:
        run, ending = self._run, self._campaign.ending
        if not self._at_once:
            return run.set_phase("Paused", "Its replicas is 0.")
        if run.requested and self._before.phase == "Completed":
            return run.set_phase("Completed", self._before.message)
        if run.requested:
            more = f"`kubetrial resume {run.record.name}` goes on with the search"
            return run.set_phase("Paused", f"The requested trials have run; {more}.")
        best = self._campaign.recommendation()
        if not any(trial.values for trial in run.trials.all()):
            phase, message = "Failed", "No trial produced values."
        else:
            phase = "Failed" if ending and ending.failed else "Completed"
            message = "" if best else "No trial was within bounds."
        message = " ".join(filter(None, (ending.message if ending else "", message)))
        return run.set_phase(phase, message, recommendation=best and best.model_dump(mode="json"))
