"""The worker's side of a forwarded trial. `forwarding` is the run's side."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.redaction import opened, redact
from kubetrial.spec.reasons import Reason
from kubetrial.store import (
    LOCAL,
    Database,
    DelegatedLock,
    ExperimentRecord,
    Experiments,
    Journal,
    Trials,
    heartbeat,
)
from kubetrial.trials.attempt import Attempt, AttemptToken
from kubetrial.trials.backend import BackendContext, WorkerBackend
from kubetrial.trials.context import RunContext
from kubetrial.trials.events import Event, Events, TrialChanged, TrialWaiting
from kubetrial.trials.scheduling.workers import DEFAULT_SCHEDULING
from kubetrial.trials.sessions import HOME, BackendSession, cluster_backend
from kubetrial.waiting import Stop


@contextmanager
def forwarded_attempt(
    delegation: str, events: Events, read_block: Callable[[str], str]
) -> Iterator[Attempt]:
    """Take up an attempt that a run has delegated, and report its progress through the store."""
    database, stop, run = Database(), Stop(), None
    lock = DelegatedLock(database, delegation)

    def relay(event: Event) -> None:
        if isinstance(event, TrialWaiting | TrialChanged):
            lock.doing = event.what if isinstance(event, TrialWaiting) else ""

    def release(kind: object, error: BaseException | None, _: object) -> None:
        if problem := (run and run.error) or error:
            lock.doing = redact(str(problem) or type(problem).__name__)
        lock.release()

    with ExitStack() as stack:
        stack.push(release)
        events.listeners.append(relay)
        record, token = Experiments(database).get(lock.trial.experiment_id), AttemptToken(stop)
        trial = Trials(database, record.id).get(lock.trial.number)
        stack.enter_context(heartbeat(lock, stop, _silence_check(lock, record, token)))
        for secret in (obj for obj in record.definition.resources if obj["kind"] == "Secret"):
            opened(secret)
        backend = _backend(record, trial.context or record.settings.context)
        journal = Journal(lock, lock.trial.journal_part, shared=True)
        stack.callback(backend.leave)
        context = BackendContext(lock, journal, stop, events.warn, read_block)
        backend.join(context, record.definition, trial.namespace, trial.number)
        run = RunContext(lock, record, {HOME: BackendSession(backend, journal)}, stop, events)
        yield Attempt(run, trial.number, token, alone=lock.trial.alone)


def _backend(record: ExperimentRecord, context: str | None) -> WorkerBackend:
    """With no such context, the worker's own cluster. Joining checks that it is the right one."""
    if record.cluster == LOCAL:
        from kubetrial.trials.local import LocalBackend  # each backend is slow to import

        return LocalBackend()
    with suppress(InputError):
        return cluster_backend(record.identity, record.settings, context)
    return cluster_backend(record.identity, record.settings, None)


def _silence_check(
    lock: DelegatedLock, record: ExperimentRecord, token: AttemptToken
) -> Callable[[], None]:
    """A function that cancels the attempt once the run's heartbeat has stood still too long."""
    timeout = (record.settings.scheduler or DEFAULT_SCHEDULING).simple.client_action_timeout_s
    last, heard_at = lock.run_heartbeat(), time.monotonic()

    def check() -> None:
        nonlocal last, heard_at
        if (beat := lock.run_heartbeat()) != last:
            last, heard_at = beat, time.monotonic()
        if time.monotonic() - heard_at > timeout:
            problem = f"the experiment's run has been silent for {timeout} s"
            token.cancel(InfrastructureFault(Reason.DEADLINE_EXCEEDED, problem))

    return check
