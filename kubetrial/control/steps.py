"""The five steps of one attempt at a trial. Each leaves its outcome in the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from kubetrial.control import status
from kubetrial.control.events import TrialWaiting
from kubetrial.control.leash import SILENT, current_leash
from kubetrial.control.rendering import shown
from kubetrial.control.stage import Stage
from kubetrial.errors import Fault, InfrastructureFault, KubetrialError, Stopped, TrialFailure
from kubetrial.metrics import collect
from kubetrial.redaction import redact
from kubetrial.site import Attempt
from kubetrial.store import ConditionType, PatchOperation, StoreError, TrialRecord, TrialValue
from kubetrial.templates import RenderedPatch, TemplateError, Window, render_trial
from kubetrial.waiting import TrialClock


class Steps:
    """The first four raise a `Fault` that ends the attempt, and `teardown` follows regardless."""

    def __init__(self, run: Stage, number: int) -> None:
        self._run, self._experiment = run, run.record.definition
        self.trial = run.trials.get(number)
        self._station, self._leash = run.station(self.trial), current_leash.get()

    def setup(self) -> None:
        with self._step():
            if not (self.trial.passed("Stable") and self._resume()):
                self.trial = status.begun(self.trial)
                self._advance("Setting up", None, "SetupCreated")
                self._prepare()
                self._clear_the_way()
            self._bench.setup()

    def patch(self) -> None:
        with self._step():
            self._advance("Patching", "SetupCreated", "Patched")
            self._bench.patch()
            self.trial = self.trial.but(
                patch_operations=tuple(map(_operation, self._attempt.trial.patches))
            )
            self._advance("Waiting", "Patched", "Stable")
            self._bench.stabilize()

    def run(self) -> None:
        with self._step():
            self._advance("Running", "Stable", None)
            self._window = self._bench.run()

    def collect(self) -> None:
        with self._step():
            window = self._window
            self.trial = self.trial.but(start_time=window.start, completion_time=window.end)
            self._advance("Capturing", None, "Observed")
            values = self._measure(window)
            self.trial = status.with_condition(self.trial.but(values=values), "Observed", "True")
            if failure := status.broken_bound(self._experiment, self.trial):
                raise failure
            self._save(status.completed(self.trial))

    def spoil(self, fault: InfrastructureFault) -> None:
        """End an attempt that another process began, and could not end itself."""
        if not self.trial.decided:
            self._save(status.retrying(self.trial, fault))

    def teardown(self) -> None:
        """A failure here never changes the verdict, and what it leaves stays in the journal."""
        if (fault := self._leash.fault) and (self._leash.is_cut or fault.reason == SILENT):
            return
        spec, trial, problem = self._experiment.trial, self.trial, None
        keep = spec.ttl_seconds_after_finished if trial.decided else None
        if trial.phase == "Failed" and spec.ttl_seconds_after_failure is not None:
            keep = spec.ttl_seconds_after_failure
        with self._step():
            try:
                self._station.site.teardown(
                    trial.number, trial.reason, keep_job_for=max(keep or 0, 0)
                )
            except (Stopped, StoreError):
                raise
            except KubetrialError as error:
                problem = Fault("TeardownFailed", str(error))
                self._run.warn(f"trial {trial.number}: {error}")
            self._save(status.torn_down(trial, problem))
        if problem:
            raise problem

    @contextmanager
    def _step(self) -> Iterator[None]:
        """Sort whatever ends a step by whose fault it is."""
        with self._run.step():
            try:
                try:
                    yield
                except Fault as fault:
                    self._run.stop.check()  # a stopping run may be what caused it
                    if isinstance(fault, TrialFailure):
                        self._save(status.failed(self.trial, fault, "configuration"))
                    else:
                        self._save(status.retrying(self.trial, fault))
                    raise
            except Fault:
                raise
            except Exception as error:
                self._run.fail(error)
                raise

    def _prepare(self) -> None:
        run, trial, timeout = self._run, self.trial, self._experiment.trial.timeout
        try:
            rendered = render_trial(
                self._experiment, trial.assignments, number=trial.number, namespace=trial.namespace
            )
        except TemplateError as error:
            raise TrialFailure("PatchFailed", str(error)) from error
        self._attempt = Attempt(
            self._experiment,
            rendered,
            trial.number,
            token=f"{run.record.uid[:12]}-{trial.number}-{trial.attempt}",
            stop=TrialClock(self._leash, timeout) if timeout else self._leash,
            report=lambda what: run.emit(TrialWaiting(trial.number, redact(what))),
        )
        self._bench = self._station.site.bench(self._attempt)

    def _resume(self) -> bool:
        if self.trial.phase in (status.RETRYING, "Interrupted"):
            return False
        self._prepare()
        return self._bench.adopt()

    def _clear_the_way(self) -> None:
        """Remove what an earlier attempt, or a failed teardown, has left where we are to run."""
        here = (self._attempt.trial.namespace, self._attempt.trial.target_namespace)
        entries = (entry for entry in self._station.journal.entries() if not entry.kept)
        alone, own = self._leash.alone, self.trial.number
        for earlier in {
            e.trial for e in entries if (alone and e.ref.namespace in here) or e.trial == own
        }:
            try:
                if earlier is not None:
                    self._station.site.teardown(earlier, "")
            except (Stopped, StoreError, InfrastructureFault):
                raise
            except KubetrialError as error:
                raise InfrastructureFault("TeardownFailed", str(error)) from error

    def _measure(self, window: Window) -> tuple[TrialValue, ...]:
        bench, attempt = self._bench, self._attempt
        try:
            found = collect(
                attempt.experiment, attempt.trial, window, bench.surroundings(window), attempt.stop
            )
        except TrialFailure:
            bench.verify(window)  # a crash that has come to light since is the better explanation
            raise
        bench.verify(window)
        return tuple(TrialValue(**asdict(measurement)) for measurement in found)

    def _advance(self, phase: str, done: ConditionType | None, doing: ConditionType | None) -> None:
        self._save(status.advanced(self.trial, phase, done, doing))

    def _save(self, trial: TrialRecord) -> None:
        with self._leash.unless_cut():
            self._run.save(trial)
        self.trial = trial


def _operation(patch: RenderedPatch) -> PatchOperation:
    return PatchOperation(
        target_ref=patch.target.to_object(),
        patch_type=patch.type,
        data=shown(patch),
        attempts_remaining=0,
        wait=not patch.for_job and patch.conditions != (),
    )
