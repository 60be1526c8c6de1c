"""Keeps the workers busy with trials, and decides what happens when an attempt ends.

Trials run in threads, each through a launcher that the flow provides. Whether a launcher returns
or raises says little, as Prefect may fail around a trial that went well, so the outcome is always
read from the store.
"""

import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

from kubetrial.control import status
from kubetrial.control.campaign import Campaign
from kubetrial.control.events import Event, TrialChanged, TrialWaiting
from kubetrial.control.fleet import Post
from kubetrial.control.flight import Flight, Launcher
from kubetrial.control.placer import Placer
from kubetrial.control.reuse import Reuse
from kubetrial.control.run import Run
from kubetrial.errors import NO_ROOM, Fault, InfrastructureFault, KubetrialError, Stopped
from kubetrial.site import BUSY
from kubetrial.store import StoreError, TrialRecord

ATTEMPTS = 3
"""With no scheduler file: attempts at one trial that the infrastructure may spoil."""
ABANDONED_IN_A_ROW = 3
_LAUNCH_ATTEMPTS = 15  # about five minutes for Prefect's server to come back
_TICK = 0.25


class Scheduler:
    """`forward`, if given, launches every trial that has more than its teardown left."""

    def __init__(self, run: Run, launch: Launcher, forward: Launcher | None = None) -> None:
        self._run, self._launch, self._forward = run, launch, forward or launch
        self._threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="trial")
        self._reuse = Reuse(run)
        self._placer = Placer(run, self._reuse)
        self._flying: dict[int, Flight] = {}
        self._stuck: list[Flight] = []
        """Attempts that we have gone on without. Their workers stay out of use until they end."""
        self._before = run.record
        self._backlog = self._unfinished()
        self._faults: Counter[int] = Counter()
        self._misfires: Counter[int] = Counter()
        self._abandoned = 0
        self._generation = 0
        self._at_once = 0
        self._began = time.monotonic()
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        self._run.sinks.append(self._notice)
        self._exit.enter_context(self._placer)
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit:
            self._run.stop.set()
            self._threads.shutdown()

    def run_trials(self) -> None:
        """Search, and then confirm, until there is nothing left to start."""
        run = self._run
        paused_from_the_start = run.record.definition.at_once == 0
        try:
            while True:
                self._follow_changes()
                self._fill()
                run.stop.check()
                busy = len(self._placer)
                self._dispatch()
                if busy:
                    self._reap()
                elif self._at_once or paused_from_the_start or self._did_as_requested():
                    return self._conclude()
                else:
                    self._sit_out_pause()
        except Stopped as stopped:
            raise run.error or stopped from None

    def _unfinished(self) -> list[TrialRecord]:
        """What an earlier run left or, if trials are requested, just those."""
        run, trials = self._run, self._run.trials.all()
        added = [
            TrialRecord(number=number, role="search", assignments=assignments, requested=True)
            for number, assignments in enumerate(run.requested, len(trials) + 1)
        ]
        for trial in added:
            run.save(trial)
        return added or [trial for trial in trials if trial.finished_at is None]

    def _did_as_requested(self) -> bool:
        return bool(self._run.requested) and not self._backlog

    def _notice(self, event: Event) -> None:
        match event:
            case TrialChanged(TrialRecord(number=number)) | TrialWaiting(number):
                if flight := self._flying.get(number):
                    flight.heard_from()

    def _follow_changes(self) -> None:
        run, placer = self._run, self._placer
        with suppress(StoreError):
            run.refresh()
        run.stop.check()
        if (record := run.record).generation != self._generation:
            self._generation = record.generation
            self._at_once = record.definition.at_once if record.wanted == "run" else 0
            placer.survey_again()
            waiting = [*map(placer.withdraw, placer.waiting(self._flying)), *self._backlog]
            self._backlog = sorted(
                map(self._dropped_if_outside, waiting),
                key=lambda trial: (not trial.namespace, -placer.priority(trial), trial.number),
            )
            self._campaign = Campaign(
                record, run.trials.all(), run.earlier, only_requested=bool(run.requested)
            )
            outdated = {} if run.requested else {"recommendation": None}
            run.set_phase("Running" if self._at_once else "Pausing", "", **outdated)
            run.emit(self._campaign.progress(self._at_once))

    def _dropped_if_outside(self, trial: TrialRecord) -> TrialRecord:
        """Ranges are narrowed for a reason, so a waiting trial outside them is only torn down."""
        if not (trial.decided or self._run.record.definition.admits(trial.assignments)):
            fault = Fault("OutOfRange", "the experiment no longer allows these assignments")
            trial = status.failed(trial, fault, "infrastructure")
            self._run.save(trial)
        return trial

    def _fill(self) -> None:
        run, placer = self._run, self._placer
        while len(placer) < placer.room(self._at_once) and not run.stop.is_set():
            if self._backlog:
                trial = self._backlog.pop(0)
            else:
                # A suggestion may take long, but priorities can only order trials that are there.
                if (
                    placer.waiting(self._flying)
                    and not run.record.definition.spec.placement.priority
                ):
                    self._dispatch()
                if (suggested := self._campaign.next(time.monotonic() - self._began)) is None:
                    return
                run.save(trial := suggested)
            if verdict := placer.submit(trial):
                self._finish(verdict)

    def _dispatch(self) -> None:
        placer = self._placer
        for number, fault in placer.hopeless(self._flying).items():
            trial = placer.withdraw(number)
            if isinstance(fault, InfrastructureFault):
                self._abandon(trial, fault)
            else:
                self._finish(status.refused(trial, fault))
        self._stuck = [flight for flight in self._stuck if not flight.future.done()]
        for flight in self._stuck:
            placer.rest(flight.post, f"trial {flight.trial.number} has not let go of it")
        answer = placer.exchange(self._flying)
        for number in answer.lost:
            problem = "the scheduler gave its worker away, having heard nothing from this run"
            self._flying[number].leash.pull(InfrastructureFault("DeadlineExceeded", problem))
        for number, result in answer.results.items():
            self._finish(self._reuse.adopted(placer.withdraw(number), result))
        for number, worker in answer.workers.items():
            if number not in self._flying:
                self._start(number, placer.posts.get(worker))

    def _start(self, number: int, post: Post | None) -> None:
        if post is None:  # it has gone since it was offered
            return self._backlog.insert(0, self._placer.withdraw(number))
        trial = self._placer.trial(number)
        if not trial.decided and (trial.context, trial.namespace) != (post.context, post.place):
            trial = trial.but(context=post.context, namespace=post.place)
            self._run.save(trial, quietly=True)
        setbacks = self._faults[number] + self._misfires[number]
        flight = self._flying[number] = Flight(self._run, self._reuse, trial, post)
        launch = self._launch if trial.decided else self._forward
        return flight.start(self._threads, launch, min(2**setbacks, 30) if setbacks else 0)

    def _reap(self) -> None:
        if futures := [flight.future for flight in self._flying.values()]:
            wait(futures, timeout=_TICK, return_when=FIRST_COMPLETED)
        elif len(self._placer):
            self._run.stop.sleep(_TICK)
        for number, flight in list(self._flying.items()):
            if not flight.future.done():
                flight.watch(partial(self._placer.has_alternative, number))
            if flight.future.done() or flight.leash.is_cut:
                self._run.stop.check()
                self._stuck.append(self._flying.pop(number))
                self._placer.withdraw(number)
                self._after(flight, self._run.trials.get(number))

    def _after(self, flight: Flight, trial: TrialRecord) -> None:
        fault = flight.fault
        if trial.decided and fault and not trial.finished_at:  # the journal has what is left
            self._run.save(trial := status.torn_down(trial, fault))
        if trial.finished_at:
            self._abandoned = 0
            self._placer.share(flight.key, trial)
            self._settle(trial)
        elif trial.phase == status.RETRYING and trial != flight.trial:
            self._after_fault(trial)
        elif fault and fault.reason == BUSY:
            self._placer.rest(flight.post, fault.message)
            self._backlog.insert(0, trial)
        elif fault:
            self._run.save(trial := status.retrying(trial, fault))
            self._after_fault(trial)
        else:
            self._after_misfire(trial, flight.future.exception())

    def _finish(self, trial: TrialRecord) -> None:
        self._run.save(trial)
        self._settle(trial)

    def _settle(self, trial: TrialRecord) -> None:
        self._campaign.settle(trial)
        self._run.emit(self._campaign.progress(self._placer.room(self._at_once)))

    def _after_fault(self, trial: TrialRecord) -> None:
        self._placer.survey_again()  # a worker may be what was lost
        self._faults[trial.number] += 1
        given = self._run.settings.scheduler
        attempts = given.simple.max_job_retries + 1 if given else ATTEMPTS
        if self._faults[trial.number] < attempts and trial.reason != NO_ROOM:  # room was awaited
            self._backlog.insert(0, trial)
        else:
            self._abandon(trial, Fault(trial.reason, trial.message, trial.logs))

    def _abandon(self, trial: TrialRecord, fault: Fault) -> None:
        self._finish(status.torn_down(status.failed(trial, fault, "infrastructure")))
        self._abandoned += 1
        ever_worked = any(other.values for other in self._run.trials.all())
        if self._abandoned >= ABANDONED_IN_A_ROW or not (ever_worked or fault.reason == NO_ROOM):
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
        self._backlog.insert(0, trial)

    def _sit_out_pause(self) -> None:
        run = self._run
        run.stations.restore()
        run.set_phase("Paused", f"`kubetrial resume {run.record.name}` goes on")
        paused = time.monotonic()
        while run.record.generation == self._generation:
            run.stop.sleep(0.2)
        self._began += time.monotonic() - paused

    def _conclude(self) -> None:
        run, ending = self._run, self._campaign.ending
        if not (self._at_once or self._did_as_requested()):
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
            message = "" if best else "No configuration held within bounds."
        message = " ".join(filter(None, (ending.message if ending else "", message)))
        return run.set_phase(phase, message, recommendation=best and best.model_dump(mode="json"))
