"""All the Leases of one run: renewing them, copying the journal into them, and guarding writes."""

import threading
from collections.abc import Callable
from contextlib import suppress

from kubetrial.cluster.api import Api
from kubetrial.cluster.lease import RENEW_EVERY, Lease
from kubetrial.cluster.transport import ApiError
from kubetrial.errors import InfrastructureFault, KubetrialError, Stopped
from kubetrial.objects import Ref, dig
from kubetrial.site import Tenancy
from kubetrial.store import Entry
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


class Tenure:
    def __init__(self, api: Api, tenancy: Tenancy, description: str) -> None:
        self.api = api.but(stop=tenancy.stop)
        """Unguarded, as Leases are written with it. The site swaps it while restoring."""
        self._tenancy, self._description = tenancy, description
        self._leases: dict[str, Lease] = {}
        self._mirroring = threading.Lock()
        self._over = Stop()
        self._quick = api.but(stop=self._over, patience=0)
        tenancy.journal.on_record = self._mirror
        threading.Thread(target=self._keep, name="leases", daemon=True).start()

    def holds(self, namespace: str) -> bool:
        return namespace in self._leases and not self._leases[namespace].lost

    def lost(self, namespace: str) -> bool:
        return namespace in self._leases and self._leases[namespace].lost

    def resumed(self, namespace: str) -> bool:
        return self.holds(namespace) and self._leases[namespace].resumed

    def take(self, namespace: str, recover: Callable[[list[Entry]], None]) -> None:
        """Take a namespace, first having `recover` undo what a dead run left in it."""
        claim = self._tenancy.claim
        description = f"{self._description}, {claim.holder}"
        lease = Lease(self.api, namespace, claim.uid, claim.epoch, description)
        lease.take(self._tenancy.warn)
        self._leases[namespace] = lease
        if lease.inherited:
            self._tenancy.warn(f"undoing what an earlier run left in namespace {namespace}")
            recover(lease.inherited)
            lease.inherited = []
        self._copy_journal(lease)

    def refresh(self, namespace: str | None = None) -> None:
        """Find out now whether we still hold that Lease, or each of them."""
        for name, lease in self._leases.copy().items():
            if namespace in (None, name):
                lease.renew(self.api)

    def guard(self, namespace: str) -> None:
        """Raise unless we may still write to the namespace. Any of our Leases covers the rest."""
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
        for namespace, lease in self._leases.items():
            with suppress(KubetrialError):  # it will lapse
                if left := self._entries_for(namespace) + lease.inherited:
                    lease.renew(self.api, left)
                lease.release(self.api, clean=not left)

    def _entries_for(self, namespace: str) -> list[Entry]:
        return [
            entry
            for entry in self._tenancy.journal.entries()
            if not entry.kept
            and (entry.ref.namespace == namespace or entry.ref.namespace not in self._leases)
        ]

    def _mirror(self, entry: Entry) -> None:
        for namespace, lease in self._leases.copy().items():
            if entry in self._entries_for(namespace):
                self._copy_journal(lease)

    def _copy_journal(self, lease: Lease) -> None:
        with self._mirroring:
            lease.renew(self.api, self._entries_for(lease.ref.namespace) + lease.inherited)

    def _keep(self) -> None:
        with suppress(Stopped):
            while True:
                self._over.sleep(RENEW_EVERY)
                for lease in self._leases.copy().values():
                    # Through an outage we keep trying; `guard` is what keeps writes safe.
                    with suppress(KubetrialError):
                        if not lease.lost:
                            lease.renew(self._quick)
                            if lease.lost:
                                self._explain_loss(lease, self._quick)

    def _explain_loss(self, lease: Lease, api: Api) -> KubetrialError:
        """A deleted namespace only costs us a place. Being replaced by another run stops us."""
        namespace = lease.ref.namespace
        if not is_active(api, namespace):
            return InfrastructureFault("NamespaceDeleted", f"namespace {namespace} was deleted")
        why = f"another run has taken namespace {namespace}, so this one has stopped writing"
        self._tenancy.stop.set(why)
        return Stopped(why)
