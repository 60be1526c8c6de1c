"""The backends of one run, one for each kubeconfig context, each with its own journal."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from kubetrial.errors import InputError, KubetrialError
from kubetrial.store import Database, Identity, Journal, JournalEntry, RunLock, RunSettings
from kubetrial.trials.backend import Backend, BackendContext, WorkerBackend, no_blocks
from kubetrial.waiting import Stop, in_parallel

HOME = ""
"""The experiment's own context."""


@dataclass(frozen=True)
class BackendSession:
    """A backend that a run is using, with the journal of what the run has changed there."""

    backend: Backend
    journal: Journal

    def silence(self) -> float:
        return self.backend.silence() if isinstance(self.backend, WorkerBackend) else 0


class BackendSessions:
    """Opens a run's backends as they are needed, and restores them all at its end."""

    def __init__(self, identity: Identity, home: Backend, settings: RunSettings) -> None:
        self._identity, self._settings = identity, settings
        self.backends = {HOME: home}
        self.entered: dict[str, BackendSession] = {}
        self.missed: list[str] = []
        """Why what an earlier run left in another context cannot be reached."""
        self._exit = ExitStack()

    def open(self, context: str) -> str:
        """Make the backend of a context known. Returns its key."""
        key = HOME if context == self._settings.context else context
        if key not in self.backends:
            self.backends[key] = cluster_backend(self._identity, self._settings, context)
        return key

    def enter(
        self,
        lock: RunLock,
        stop: Stop,
        warn: Callable[[str], None],
        read_block: Callable[[str], str] = no_blocks,
    ) -> None:
        """Enter every known backend, and any other in which an earlier run has left something."""
        scheduling = self._settings.scheduler
        parts = {key: _part(key, backend) for key, backend in self.backends.items()}
        for part in Journal.parts(lock.database, lock.subject):
            if part not in parts.values() and (key := self._reopen(lock.database, part)):
                parts[key] = part
        with ExitStack() as stack:
            for key, part in parts.items():
                journal = Journal(lock, part, shared=bool(scheduling and scheduling.forwarding))
                stack.callback(self.backends[key].leave)
                self.backends[key].enter(BackendContext(lock, journal, stop, warn, read_block))
                self.entered[key] = BackendSession(self.backends[key], journal)
            self._exit = stack.pop_all()

    def entries(self) -> list[JournalEntry]:
        return [entry for session in self.entered.values() for entry in session.journal.entries()]

    def restore(self, *, kept_too: bool = False) -> None:
        in_parallel(lambda s: s.backend.restore(kept_too=kept_too), self.entered.values())

    def disown(self) -> None:
        in_parallel(lambda session: session.backend.disown(), self.entered.values())

    def close(self) -> None:
        self._exit.close()

    def _reopen(self, database: Database, part: str) -> str | None:
        server, _, context = part.partition(" ")
        left = Journal.read(database, self._identity.subject, part)
        try:
            backend = cluster_backend(self._identity, self._settings, context)
            if backend.address != server:
                raise InputError(f"context {context} now points at {backend.address}")
            backend.get_objects([entry.ref for entry in left])
        except KubetrialError as error:
            self.missed.append(f"cannot undo what an earlier run left on {server}: {error}")
            return None
        self.backends[context] = backend
        return context


def cluster_backend(
    identity: Identity, settings: RunSettings, context: str | None
) -> WorkerBackend:
    from kubetrial.kube.client.kubeconfig import Kubeconfig  # slow to import
    from kubetrial.trials.cluster.backend import ClusterBackend

    return ClusterBackend(
        Kubeconfig.load(context),
        identity.namespace,
        identity.name,
        allow_cluster_roles=settings.allow_cluster_roles,
    )


def _part(key: str, backend: Backend) -> str:
    return f"{backend.address} {key}" if key and isinstance(backend, WorkerBackend) else ""
