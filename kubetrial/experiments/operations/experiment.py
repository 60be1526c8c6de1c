"""What `status`, `pause`, `resume`, `free` and `destroy` do to an experiment."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from kubetrial.errors import InputError, KubetrialError
from kubetrial.experiments.operations.managed import Inspection, Item
from kubetrial.experiments.request import Request
from kubetrial.kube.labels import UNDO
from kubetrial.report import as_json
from kubetrial.spec.objects import Object, annotations_of, dig, labels_of
from kubetrial.spec.objects.changes import undo
from kubetrial.store import (
    Database,
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    Journal,
    JournalEntry,
    RunLock,
    Trials,
    Wanted,
    heartbeat,
    holder_of,
)
from kubetrial.trials.backend import Backend, Plan
from kubetrial.trials.conventions import undo_action
from kubetrial.trials.sessions import BackendSessions
from kubetrial.trials.status import interrupted
from kubetrial.waiting import Stop, backoff

_RUN_EXIT_TIMEOUT = 600  # a live run restores before it lets go


class ManagedExperiment:
    """Inspects, pauses, resumes, frees or destroys a stored experiment."""

    def __init__(self, database: Database, record: ExperimentRecord) -> None:
        self._database, self._experiments = database, Experiments(database)
        self.record = record
        self._trials = Trials(database, record.id)

    def request(self) -> Request:
        """The request that would run the experiment again."""
        request = Request.to_resume(self.record)
        self._backend(request)
        return request

    def inspect(self, *, items: bool = True) -> Inspection:
        record = self._experiments.get(self.record.id)
        holder, phase, message = self._holder(), record.phase, record.message
        if not holder and phase in (
            ExperimentPhase.CREATED,
            ExperimentPhase.RUNNING,
            ExperimentPhase.PAUSING,
        ):
            phase, message = (
                ExperimentPhase.STOPPED,
                f"its run died; `kubetrial resume {record.name}` goes on",
            )
        found = (*self._trial_items(), *self._resource_items()) if items else ()
        return Inspection(
            "Experiment",
            record.name,
            record.namespace,
            record.cluster,
            phase,
            message,
            holder,
            found,
        )

    def pause(self) -> None:
        self._experiments.want(self.record.id, "pause")
        if (
            not self._holder()
            and self._experiments.get(self.record.id).phase != ExperimentPhase.COMPLETED
        ):
            with self._locked() as lock:
                self._experiments.report(
                    lock, self.record.id, phase=ExperimentPhase.PAUSED, message=""
                )

    def resume(self) -> bool:
        if self.record.definition.at_once == 0:
            raise InputError(
                f"{self.record.name} has `replicas: 0`; raise that, and apply the file"
            )
        self._experiments.want(self.record.id, "run")
        return not self._holder()

    def free(self, warn: Callable[[str], None]) -> None:
        with self._taken_over("free", ExperimentPhase.FREED, warn) as sessions:
            sessions.disown()

    def plan_destroy(self) -> Plan:
        actions = list(map(undo_action, self._entries()))
        for part in Journal.parts(self._database, self.record.identity.subject):
            note = f"in context {part.partition(' ')[2]}"
            actions += (replace(undo_action(entry), note=note) for entry in self._entries(part))
        return Plan(str(self.record.identity), tuple(actions))

    def destroy(self, warn: Callable[[str], None], *, purge: bool) -> None:
        with self._taken_over("destroy", ExperimentPhase.DESTROYED, warn) as sessions:
            sessions.restore(kept_too=True)
        if purge:
            with self._locked() as lock:
                self._experiments.delete(lock, self.record.identity)

    @contextmanager
    def _taken_over(
        self, wanted: Wanted, phase: ExperimentPhase, warn: Callable[[str], None]
    ) -> Iterator[BackendSessions]:
        """Ask a live run to stop, and then take its lock to act on the cluster."""
        record = self.record
        sessions = BackendSessions(
            record.identity, self._backend(Request.to_resume(record)), record.settings
        )
        self._experiments.want(self.record.id, wanted)
        if not any(not self._holder() for _ in backoff(Stop(), _RUN_EXIT_TIMEOUT, longest=0.5)):
            raise KubetrialError(f"{self._holder()} has not let go; end it, and try again")
        stop = Stop()
        with self._locked() as lock, heartbeat(lock, stop), ExitStack() as stack:
            stack.callback(sessions.close)
            sessions.enter(lock, stop, warn)
            yield sessions
            if sessions.missed:
                raise KubetrialError("; ".join(sessions.missed))
            for trial in self._trials.all():
                if trial.finished_at is None:
                    self._trials.save(lock, interrupted(trial, restored=True))
            self._experiments.report(lock, self.record.id, phase=phase, message="")

    @contextmanager
    def _locked(self) -> Iterator[RunLock]:
        lock = RunLock(self._database, self.record.identity.subject, self.record.name)
        try:
            yield lock
        finally:
            lock.release()

    def _backend(self, request: Request) -> Backend:
        identity, backend, _ = request.locate()
        if identity != self.record.identity:
            raise InputError(
                f"{self.record.name} ran on {self.record.cluster}, but context {request.context} "
                f"now points at {identity.cluster}; set KUBECONFIG to the file that it ran with"
            )
        return backend

    def _holder(self) -> str | None:
        holder = holder_of(self._database, self.record.identity.subject)
        return str(holder) if holder else None

    def _entries(self, part: str = "") -> list[JournalEntry]:
        return Journal.read(self._database, self.record.identity.subject, part)

    def _trial_items(self) -> Iterator[Item]:
        for trial in self._trials.all():
            labels = {"item": "trial", "role": trial.role, "namespace": trial.namespace}
            yield Item(
                f"trial {trial.number}",
                "Trial",
                str(trial.number),
                trial.phase,
                labels,
                as_json(trial),
            )

    def _resource_items(self) -> Iterator[Item]:
        """What the journal holds, and whether it is really there."""
        entries = self._entries()
        try:
            live = (
                self._backend(Request.to_resume(self.record)).get_objects([e.ref for e in entries])
                if entries
                else {}
            )
        except KubetrialError:
            live = {}
        for entry in entries:
            obj, ref = live.get(entry.ref), entry.ref
            state = "Patched" if entry.kind == "patch" else "Created"
            state = "Restored" if obj and _is_restored(entry, obj) else state
            state = "Missing" if obj is None and ref in live else state
            state = "Terminating" if dig(obj, "metadata", "deletionTimestamp") else state
            labels = labels_of(obj) | {"item": "resource", "namespace": ref.namespace}
            metadata = {"namespace": ref.namespace, "trial": entry.trial, "seen": ref in live}
            yield Item(
                dig(obj, "metadata", "uid", default=entry.key),
                ref.kind,
                ref.name,
                state,
                labels,
                metadata,
            )


def _is_restored(entry: JournalEntry, live: Object) -> bool:
    """A patch's entry outlasts the patch if the store could not be written, as on a full disk."""
    if entry.kind != "patch" or UNDO in annotations_of(live):
        return False
    return undo(live, entry.data.get("changes", []))[0] == live
