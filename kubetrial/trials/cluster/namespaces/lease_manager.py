"""All the Leases of one run: renewing them, copying the journal into them, and guarding writes."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kubetrial.errors import InfrastructureFault, KubetrialError, Stopped
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.trials.backend import BackendContext
from kubetrial.trials.cluster.namespaces.anchor import Anchor
from kubetrial.trials.cluster.namespaces.lease import RENEW_EVERY, Lease
from kubetrial.waiting import Stop


def namespace_ref(name: str) -> Ref:
    return Ref("v1", "Namespace", "", name)


def is_active(api: Api, namespace: str) -> bool:
    """Whether the namespace exists and is not being deleted. If we may not look, assume so."""
    try:
        return bool(dig(api.get(namespace_ref(namespace)), "status", "phase") == "Active")
    except ApiError as error:
        if error.denied:
            return True
        raise


class LeaseManager:
    """Takes, renews and releases the Leases and the anchors of one run.

    With `forwarded_trial`, it acts for that trial alone, under Leases that its run holds.
    """

    def __init__(
        self,
        api: Api,
        context: BackendContext,
        description: str,
        owner: str,
        forwarded_trial: int | None = None,
    ) -> None:
        self._forwarded_trial = forwarded_trial
        self._unanswered_since: float | None = None
        self.api = api.but(stop=context.stop)
        """Unguarded, as Leases are written with it. The backend swaps it while restoring."""
        self._context, self._description = context, description
        self._leases: dict[str, Lease] = {}
        self._owner = owner
        self._anchors: dict[str, Anchor] = {}
        self._anchoring = threading.Lock()
        self._mirroring = threading.Lock()
        self._over = Stop()
        self._quick = api.but(stop=self._over, timeout=0)
        context.journal.on_record = self._mirror
        threading.Thread(target=self._keep, name="leases", daemon=True).start()

    def holds(self, namespace: str) -> bool:
        return namespace in self._leases and not self._leases[namespace].lost

    def shares(self, namespace: str) -> bool:
        """Whether the Lease that we hold there lets other experiments in."""
        return self.holds(namespace) and self._leases[namespace].owner is not None

    def anchor(self, namespace: str) -> Object:
        """The reference to the owner with which objects in that namespace are to expire."""
        with self._anchoring:
            if namespace not in self._anchors:
                self._anchors[namespace] = Anchor(self.api, namespace, self._owner)
            return self._anchors[namespace].owner_reference

    def lost(self, namespace: str) -> bool:
        return namespace in self._leases and self._leases[namespace].lost

    def resumed(self, namespace: str) -> bool:
        return self.holds(namespace) and self._leases[namespace].resumed

    def take(
        self, namespace: str, recover: Callable[[list[JournalEntry]], None], *, shared: bool
    ) -> None:
        """Take a namespace, first having `recover` undo what a dead run left in it."""
        lease = self._lease(namespace, shared)
        lease.take(self._context.warn)
        self._leases[namespace] = lease
        if shared:
            lease.owner_references = [self.anchor(namespace)]
        if lease.inherited:
            self._context.warn(f"undoing what an earlier run left in namespace {namespace}")
            recover(lease.inherited)
            lease.inherited = []
        self._copy_journal(lease)

    def join(self, namespace: str, *, shared: bool) -> None:
        """Share the run's Lease, whose presence also proves that this is the run's cluster."""
        lease = self._lease(namespace, shared)
        listed = lease.listed()
        if lease.lost:
            raise InfrastructureFault(
                Reason.WRONG_CLUSTER,
                f"the run holds no namespace {namespace} in {self.api.transport.kubeconfig}; "
                "give the worker the run's kubeconfig contexts",
            )
        self._leases[namespace] = lease
        if shared:
            lease.owner_references = [self.anchor(namespace)]
        lease.inherited = [entry for entry in listed if not self._belongs(entry, namespace)]

    def give_up(self, namespace: str) -> None:
        """Release a namespace that has been put back."""
        if lease := self._leases.pop(namespace, None):
            lease.release(self.api, clean=True)

    def delete_abandoned(self, namespace: str) -> None:
        """A run that died just after it had put a namespace back has left its Lease there."""
        if not self.holds(namespace):
            self._lease(namespace, shared=False).delete_if_abandoned()

    def silence(self) -> float:
        """Zero until a renewal is overdue: one that is merely on its way is no silence."""
        since = self._unanswered_since
        waited = 0 if since is None else time.monotonic() - since
        return waited if waited > RENEW_EVERY else 0

    def refresh(self, namespace: str | None = None) -> None:
        """Find out now whether we still hold that Lease, or each of them."""
        for name, lease in self._leases.copy().items():
            if namespace in (None, name):
                lease.renew(self.api)

    def guard(self, namespace: str) -> None:
        """Raise unless we may still write to the namespace. Any of our Leases covers the rest."""
        if self._forwarded_trial is not None:
            # Only the store shows whether the run has given this trial to another worker.
            with self._context.lock.writing():
                pass
        leases = self._leases.copy()
        covering = [leases[namespace]] if namespace in leases else list(leases.values())
        for lease in covering:
            lease.confirm(self.api)
            if not lease.lost:
                return
        if covering:
            raise self._explain_loss(covering[0], self.api)

    def release(self) -> None:
        self._over.set()
        if self._forwarded_trial is not None:
            return
        released = []
        for namespace, lease in self._leases.copy().items():
            with suppress(KubetrialError):  # it will lapse
                if left := self._entries_for(namespace) + lease.inherited:
                    lease.renew(self.api, left)
                if lease.release(self.api, clean=not left) and not left:
                    released.append(namespace)
        # A run that has taken over from this one has adopted its anchors too.
        if len(released) == len(self._leases):
            for anchor in self._anchors.values():
                with suppress(KubetrialError):  # it will expire
                    anchor.delete(self.api)

    def _lease(self, namespace: str, shared: bool) -> Lease:
        lock = self._context.lock
        description = f"{self._description}, {lock.holder}"
        owner = self._owner if shared else None
        return Lease(self.api, namespace, lock.uid, lock.epoch, description, owner)

    def _entries_for(self, namespace: str) -> list[JournalEntry]:
        return [e for e in self._context.journal.entries() if self._belongs(e, namespace)]

    def _belongs(self, entry: JournalEntry, namespace: str) -> bool:
        """Each Lease lists its own namespace's entries, and those that no other Lease would."""
        there = entry.ref.namespace
        known = not there or self._forwarded_trial in (None, entry.trial)
        return not entry.kept and (there == namespace or (known and there not in self._leases))

    def _mirror(self, entry: JournalEntry) -> None:
        for namespace, lease in self._leases.copy().items():
            if self._belongs(entry, namespace):
                self._copy_journal(lease)

    def _copy_journal(self, lease: Lease) -> None:
        with self._mirroring:
            lease.renew(self.api, self._entries_for(lease.ref.namespace) + lease.inherited)

    def _keep(self) -> None:
        with suppress(Stopped):
            while True:
                self._over.sleep(RENEW_EVERY)
                self._unanswered_since = self._unanswered_since or time.monotonic()
                held = [lease for lease in self._leases.copy().values() if not lease.lost]
                for lease in held or (None,):
                    # Through an outage we keep trying; `guard` is what keeps writes safe.
                    with suppress(KubetrialError):
                        self._renew(lease)
                        self._unanswered_since = None
                for anchor in self._anchors.copy().values():
                    with suppress(KubetrialError):
                        anchor.extend(self._quick)

    def _renew(self, lease: Lease | None) -> None:
        if lease is None:
            self._quick.clock()  # only to hear from the cluster
            return
        lease.renew(self._quick)
        if lease.lost and lease in self._leases.values():
            self._explain_loss(lease, self._quick)

    def _explain_loss(self, lease: Lease, api: Api) -> KubetrialError:
        """The run goes on without a deleted namespace, but stops if another run took its Lease."""
        namespace = lease.ref.namespace
        if not is_active(api, namespace):
            return InfrastructureFault(
                Reason.NAMESPACE_DELETED, f"namespace {namespace} was deleted"
            )
        why = f"another run has taken namespace {namespace}, so this one has stopped writing"
        if lease.has_expired(api):
            why = "the sandboxes expired while this run was out of touch; run it again to go on"
        self._context.stop.set(why)
        return Stopped(why)
