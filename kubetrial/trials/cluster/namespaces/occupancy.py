"""Takes namespaces for a run: leases them, cleans up after dead runs, and creates documents."""

from contextlib import suppress
from dataclasses import dataclass

from kubetrial.errors import InfrastructureFault
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.store import Journal, JournalEntry
from kubetrial.trials.cluster.changes.creator import Creator, expires, placed, refuse_cluster_roles
from kubetrial.trials.cluster.changes.undo import Undoer
from kubetrial.trials.cluster.namespaces.lease_manager import LeaseManager, is_active, namespace_ref
from kubetrial.trials.cluster.namespaces.selection import TrialNamespace
from kubetrial.waiting import backoff


@dataclass(frozen=True)
class HeldNamespaces:
    """Makes namespaces ready for a run's trials, and puts them back for other runs."""

    api: Api
    leases: LeaseManager
    journal: Journal
    undoer: Undoer
    owner: str
    namespace: str
    """The experiment's own."""
    allow_cluster_roles: bool

    def vacate(self, place: TrialNamespace) -> None:
        """Undo our changes in a namespace, and give up its Leases."""
        entries, held = self.undoable(), list(filter(self.leases.holds, place.namespaces))
        if not held or any(entry.ref == namespace_ref(place.namespace) for entry in entries):
            return  # a namespace that we made is of no use to another run
        here = [e for e in entries if e.ref.namespace in held or e.ref in place.shared]
        self.undoer.replay([e for e in here if not e.kept], self.journal.close)
        for namespace in held:
            self.leases.give_up(namespace)

    def reclaim(self) -> None:
        """Take back the namespaces in which an earlier run from this store left something."""
        for namespace in sorted({entry.ref.namespace for entry in self.journal.entries()} - {""}):
            if is_active(self.api, namespace) and self._may_lease(namespace):
                left = [e for e in self.journal.entries() if e.ref.namespace == namespace]
                self._take(namespace, shared=all(map(expires, left)))
        for entry in self.journal.entries():
            if entry.kind == "patch" and not self.leases.resumed(entry.ref.namespace):
                # Someone has swept since, and the same values may now be there on purpose.
                self.journal.record(entry.but(data={}))
        self.leases.delete_abandoned(self.namespace)

    def occupy(self, place: TrialNamespace) -> None:
        """Take the Leases, and then create the documents, as undoing a dead run may delete them."""
        for namespace in place.namespaces:
            if self.leases.shares(namespace) and not place.is_shareable:
                self.leases.give_up(namespace)  # it was reclaimed for a file that has since changed
            if not self.leases.holds(namespace) and is_active(self.api, namespace):
                self._take(namespace, shared=place.is_shareable)
        self._provide([obj for obj in place.documents if obj["kind"] == "Namespace"])
        for namespace in place.namespaces:
            if not is_active(self.api, namespace):
                problem = f"namespace {namespace} is gone"
                raise InfrastructureFault(Reason.NAMESPACE_DELETED, problem)
            self.leases.refresh(namespace)
            if not self.leases.holds(namespace):
                self._take(namespace, shared=place.is_shareable)
        self._provide(place.documents)

    def undoable(self) -> list[JournalEntry]:
        """The journal's entries, less those of a lost namespace, which its new holder undoes."""
        for entry in self.journal.entries():
            if self.leases.lost(entry.ref.namespace) and not entry.kept:
                self.journal.close(entry)
        return self.journal.entries()

    def _may_lease(self, namespace: str) -> bool:
        """Documents may go to namespaces that no trial uses, and that we therefore never lease."""
        return any(
            entry.ref.namespace == namespace
            and (entry.kind == "patch" or entry.trial is not None or expires(entry))
            for entry in self.journal.entries()
        )

    def _take(self, namespace: str, *, shared: bool) -> None:
        def recover(entries: list[JournalEntry]) -> None:
            self.undoer.replay(entries, lambda entry: None)

        self.leases.take(namespace, recover, shared=shared)

    def _provide(self, documents: list[Object]) -> None:
        for obj in documents:
            # A definition that was created a moment ago takes another to be served.
            for _ in backoff(self.api.stop, 10, longest=0.5):
                with suppress(UnknownKind):
                    self.api.resource(Ref.of(obj))
                    break
            document = placed(self.api, obj, self.namespace)
            if self.api.get(Ref.of(document)) is None:
                if not self.allow_cluster_roles:
                    refuse_cluster_roles([Ref.of(document)])
                is_for_sandboxes = self.leases.shares(Ref.of(document).namespace)
                anchor = self.leases.anchor if is_for_sandboxes else None
                Creator(self.api, self.journal, self.owner, anchor=anchor).create(document)
