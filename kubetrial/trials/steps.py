"""The five steps of an attempt at a trial, which the trial flow puts in order.

Each step stores its progress, and returns what the next one needs. The first four raise a `Fault`
that ends the attempt, and `teardown` follows whatever became of them. The work itself is done by
the backend's `TrialExecutor`.
"""

from dataclasses import asdict, dataclass, replace

from kubetrial.errors import Fault, InfrastructureFault, KubetrialError, Stopped, TrialFailure
from kubetrial.files.templates import RenderedPatch, TemplateError, Window, render_trial
from kubetrial.metrics import TrialEnvironment
from kubetrial.metrics import collect as collect_metrics
from kubetrial.metrics.load import read_report
from kubetrial.metrics.query import LoadRuns
from kubetrial.redaction import redact
from kubetrial.spec.reasons import Reason
from kubetrial.store import PatchOperation, StoreError, TrialPhase, TrialRole, TrialValue
from kubetrial.trials import batches, load_evidence, status
from kubetrial.trials.attempt import Attempt
from kubetrial.trials.backend import AttemptInputs, TrialExecutor
from kubetrial.trials.bounds import with_bounds
from kubetrial.trials.events import TrialWaiting
from kubetrial.waiting import TrialClock


class TrialSetup:
    """A namespace that has been set up for an attempt, with the executor that works in it."""

    def __init__(self, attempt: Attempt) -> None:
        run, trial, experiment = attempt.run, attempt.trial, attempt.experiment
        try:
            rendered = render_trial(
                experiment, trial.assignments, number=trial.number, namespace=trial.namespace
            )
        except TemplateError as error:
            raise TrialFailure(Reason.PATCH_FAILED, str(error)) from error
        timeout = experiment.trial.timeout
        bounded = status.bounded_metrics(experiment, trial, run.trials)
        searching = trial.role == TrialRole.SEARCH and not trial.requested
        soak = experiment.spec.search.soak if trial.role == TrialRole.SOAK else None
        self.inputs = AttemptInputs(
            experiment,
            replace(rendered, job=with_bounds(rendered.job, bounded)),
            trial.number,
            token=f"{run.record.uid[:12]}-{trial.number}-{trial.attempt}",
            stop=TrialClock(attempt.token, timeout) if timeout else attempt.token,
            report=lambda what: run.events.emit(TrialWaiting(trial.number, redact(what))),
            bounded=bounded,
            may_reuse_pods=searching and run.record.settings.confirm > 0,
            soak_seconds=soak or 0,
        )
        self.executor: TrialExecutor = attempt.session.backend.executor(self.inputs)


@dataclass(frozen=True)
class Rollout:
    """A place in which the trial's settings, and no others, are being served."""

    place: TrialSetup


def setup(attempt: Attempt) -> TrialSetup:
    """Install charts and run setup tasks, or take over the Job of a run that died."""
    with attempt.step():
        if (place := _adopted(attempt)) is None:
            attempt.trial = status.begun(attempt.trial, attempt.experiment.trial.load)
            attempt.advance(TrialPhase.SETTING_UP, doing="SetupCreated")
            place = TrialSetup(attempt)
            _remove_leftovers(attempt, place)
        place.executor.setup()
        return place


def patch(attempt: Attempt, place: TrialSetup) -> Rollout:
    """Apply the trial's settings, and wait until only they are served."""
    with attempt.step():
        attempt.advance(TrialPhase.PATCHING, done="SetupCreated", doing="Patched")
        place.executor.patch()
        made = tuple(map(_operation, place.inputs.trial.patches))
        attempt.advance(TrialPhase.WAITING, done="Patched", doing="Stable", patch_operations=made)
        try:
            place.executor.stabilize()
        except Fault:
            _note_usage(attempt, place)
            raise
        return Rollout(place)


def run(attempt: Attempt, rollout: Rollout) -> Window:
    """Run the Job, watching the application for crashes."""
    with attempt.step():
        attempt.advance(TrialPhase.RUNNING, done="Stable")
        try:
            batches.await_the_others(attempt)
            return rollout.place.executor.run()
        finally:
            _note_usage(attempt, rollout.place)


def collect(attempt: Attempt, place: TrialSetup, window: Window) -> dict[str, float]:
    """Measure every metric over the window, and store the verdict."""
    with attempt.step():
        attempt.trial = attempt.trial.but(start_time=window.start, completion_time=window.end)
        attempt.advance(TrialPhase.CAPTURING, doing="Observed")
        batches.await_their_loads(attempt)
        values = _measure(attempt, place, window)
        measured = attempt.trial.but(values=values)
        attempt.trial = status.with_condition(measured, "Observed", "True")
        if failure := status.broken_bound(attempt.experiment, attempt.trial, attempt.run.trials):
            raise failure
        if fault := status.void_measurement(attempt.experiment, attempt.trial):
            attempt.trial = attempt.trial.but(values=())
            raise fault
        attempt.save(status.completed(attempt.trial))
        return attempt.trial.measured


def teardown(attempt: Attempt) -> None:
    """Remove what the trial created.

    A failure here never changes the verdict, and what it leaves stays in the journal.
    """
    token, spec, trial, problem = attempt.token, attempt.experiment.trial, attempt.trial, None
    if token.fault and (token.abandoned or token.fault.reason == Reason.WORKER_SILENT):
        return
    keep = spec.ttl_seconds_after_finished if trial.decided else None
    if trial.phase == TrialPhase.FAILED and spec.ttl_seconds_after_failure is not None:
        keep = spec.ttl_seconds_after_failure
    with attempt.step():
        try:
            attempt.session.backend.teardown(
                trial.number, trial.reason, keep_job_for=max(keep or 0, 0)
            )
        except (Stopped, StoreError):
            raise
        except KubetrialError as error:
            problem = Fault(Reason.TEARDOWN_FAILED, str(error))
            attempt.run.events.warn(f"trial {trial.number}: {error}")
        attempt.save(status.torn_down(trial, problem))
    if problem:
        raise problem


def _adopted(attempt: Attempt) -> TrialSetup | None:
    """Take over the attempt of a run that died during its load, if its Job is still there."""
    trial = attempt.trial
    if not trial.passed("Stable") or trial.phase in (TrialPhase.RETRYING, TrialPhase.INTERRUPTED):
        return None
    place = TrialSetup(attempt)
    return place if place.executor.adopt() else None


def _remove_leftovers(attempt: Attempt, place: TrialSetup) -> None:
    """Remove what an earlier attempt, or a failed teardown, has left where we are to run."""
    here = (place.inputs.trial.namespace, place.inputs.trial.target_namespace)
    earlier = {
        entry.trial
        for entry in attempt.session.journal.entries()
        if not entry.kept
        and entry.trial is not None
        and (entry.trial == attempt.trial.number or (attempt.alone and entry.ref.namespace in here))
    }
    for number in earlier:
        try:
            attempt.session.backend.teardown(number, "")
        except (Stopped, StoreError, InfrastructureFault):
            raise
        except KubetrialError as error:
            raise InfrastructureFault(Reason.TEARDOWN_FAILED, str(error)) from error


def _note_usage(attempt: Attempt, place: TrialSetup) -> None:
    """A failed trial's usage is kept too, as it shows which resource was short."""
    used = place.executor.usage()
    attempt.trial = attempt.trial.but(
        usage=used.containers or None,
        pod_counts=used.pod_counts or None,
        startup_seconds=used.startup_seconds,
        sandbox=used.sandbox,
    )


def _note_load(attempt: Attempt, environment: TrialEnvironment) -> LoadRuns:
    """Keep the load's report. A load that tested nothing must give no values to prove anything."""
    stored = []
    if any(metric.type == "load" for metric in attempt.experiment.spec.metrics):
        attempt.trial = attempt.trial.but(load_report=read_report(environment))
        stored = attempt.run.trials.all()
    if problem := load_evidence.why_it_proves_nothing(attempt.trial):
        raise TrialFailure(Reason.LOAD_PROVES_NOTHING, problem)
    return load_evidence.runs_to_compare(attempt.experiment, attempt.trial, stored)


def _measure(attempt: Attempt, place: TrialSetup, window: Window) -> tuple[TrialValue, ...]:
    executor, inputs = place.executor, place.inputs
    try:
        environment = executor.environment(window)
        loads = _note_load(attempt, environment)
        found = collect_metrics(
            inputs.experiment,
            inputs.trial,
            window,
            environment,
            inputs.stop,
            usage=executor.usage(),
            loads=loads,
        )
    except TrialFailure:
        executor.verify(window)  # a crash that has come to light since is the better explanation
        raise
    executor.verify(window)
    if problem := load_evidence.why_nothing_was_timed(inputs.experiment, [m.name for m in found]):
        raise TrialFailure(Reason.LOAD_PROVES_NOTHING, problem)
    return tuple(TrialValue(**asdict(measurement)) for measurement in found)


def _operation(patch: RenderedPatch) -> PatchOperation:
    return PatchOperation(
        target_ref=patch.target.to_object(),
        patch_type=patch.type,
        data=patch.shown,
        attempts_remaining=0,
        wait=not patch.for_job and patch.conditions != (),
    )
