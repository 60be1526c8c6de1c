"""One Lease in each namespace in use, so that two runs never patch at once.

A run that only opens sandboxes is in nobody's way. It takes a Lease of its experiment's own, which
keeps out only another run of the same experiment.

The Lease also carries a copy of the journal for its namespace. Whoever takes it from a run that
died therefore learns what to undo, on any machine and without that run's store.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from kubetrial.errors import KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, parse_time
from kubetrial.store import JournalEntry
from kubetrial.trials.cluster.namespaces.anchor import name_for

DURATION = 20
RENEW_EVERY = 4

_JOURNAL = "kubetrial.dev/journal"
_HOLDER = "kubetrial.dev/holder"


class NamespaceBusy(KubetrialError):
    """A live run holds the namespace."""


def lease_in(namespace: str, owner: str | None = None) -> Ref:
    """The Lease of the whole namespace or, given an `owner`, that of one experiment in it."""
    name = name_for(owner) if owner else "kubetrial"
    return Ref("coordination.k8s.io/v1", "Lease", namespace, name)


def entries_in(lease: Object) -> list[JournalEntry]:
    try:
        listed = json.loads(annotations_of(lease).get(_JOURNAL, "[]"))
        return [JournalEntry.model_validate(entry) for entry in listed]
    except (ValueError, TypeError) as error:
        raise KubetrialError(
            f"{Ref.of(lease)} lists changes that this kubetrial cannot read; use a newer one"
        ) from error


def holder_in(lease: Object) -> str:
    return annotations_of(lease).get(_HOLDER, "another run")


def seconds_left(lease: Object, clock: datetime) -> float:
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return 0
    age = (clock - parse_time(spec["renewTime"])).total_seconds()
    return float(spec.get("leaseDurationSeconds", DURATION) - age)


def _brief(entry: JournalEntry) -> JournalEntry:
    """The entry without a patch's values, which are in its annotation and would not fit here."""
    if entry.kind != "patch":
        return entry
    return entry.but(data={"changes": []} | {k: v for k, v in entry.data.items() if k != "changes"})


class Lease:
    """One run's hold on one namespace, which lapses unless it is renewed.

    `run` names the experiment's row in a store, and `epoch` which of its runs this is. With an
    `owner`, it is that experiment's own Lease, and other experiments may use the namespace too.
    """

    def __init__(
        self,
        api: Api,
        namespace: str,
        run: str,
        epoch: int,
        description: str,
        owner: str | None = None,
    ) -> None:
        self.ref, self.owner = lease_in(namespace, owner), owner
        self.lost = False
        self.resumed = False
        """Whether nobody else has held it since an earlier run from the same store."""
        self.inherited: list[JournalEntry] = []
        """What another store's run left to be undone."""
        self.owner_references: list[Object] = []
        """For an experiment's own Lease, the anchor with which it expires."""
        self._api = api
        self._run, self._identity, self._description = run, f"{run}.{epoch}", description
        self._renewed = 0.0
        self._skew = api.clock().timestamp() - time.time()

    def take(self, waiting: Callable[[str], None]) -> None:
        """Take the Lease, waiting for it to lapse unless its holder renews it meanwhile."""
        first_seen = None
        while True:
            current = self._api.get(self.ref)
            if current and not self._is_ours(current) and seconds_left(current, self._now()) > 0:
                holder, renewed = holder_in(current), current["spec"]["renewTime"]
                if first_seen is None:
                    first_seen = renewed
                    waiting(f"namespace {self.ref.namespace} is held by {holder}; checking on it")
                if renewed != first_seen:
                    raise NamespaceBusy(f"namespace {self.ref.namespace} is in use by {holder}")
                self._api.stop.sleep(0.5)
            elif self._acquire(current):
                return

    def renew(self, api: Api, entries: list[JournalEntry] | None = None) -> None:
        """Extend the Lease, and replace its list of changes if given one. It may set `lost`."""
        notes = {}
        if entries is not None:
            notes[_JOURNAL] = json.dumps([_brief(entry).to_object() for entry in entries])
        while current := self._still_held(api):
            with suppress(_Raced):
                self._write(api, current, notes)
                return

    def listed(self) -> list[JournalEntry]:
        """The changes that the Lease lists. Sets `lost` if it is no longer ours."""
        return entries_in(self._still_held(self._api) or {})

    def confirm(self, api: Api) -> None:
        """Renew now if it may have lapsed, as after an outage or a laptop's sleep."""
        if abs(time.time() - self._renewed) > DURATION / 2:
            self.renew(api)

    def has_expired(self, api: Api) -> bool:
        """Whether it went with its experiment's sandboxes. A whole namespace's Lease never does."""
        return self.owner is not None and api.get(self.ref) is None

    def release(self, api: Api, *, clean: bool) -> bool:
        """Delete the Lease or, if there is still something to undo, leave it for the next run.

        Returns whether it was still ours.
        """
        if current := self._still_held(api):
            self.lost = True
            if clean:
                api.delete(current)
            else:
                version = {"resourceVersion": current["metadata"]["resourceVersion"]}
                api.merge(self.ref, {"metadata": version, "spec": {"renewTime": None}})
        return current is not None

    def delete_if_abandoned(self) -> None:
        """Delete the Lease if an earlier run from the same store is still named as its holder."""
        current = self._api.get_if_allowed(self.ref)
        if current and self._is_ours(current) and self._acquire(current):
            self.release(self._api, clean=True)

    def _is_ours(self, lease: Object) -> bool:
        run, _, epoch = dig(lease, "spec", "holderIdentity", default="").partition(".")
        return bool(run == self._run and int(epoch) <= int(self._identity.partition(".")[2]))

    def _acquire(self, current: Object | None) -> bool:
        if current and dig(current, "spec", "holderIdentity") != self._identity:
            self.resumed = self._is_ours(current)
            self.inherited = [] if self.resumed else entries_in(current)
        try:
            self._write(self._api, current, {_HOLDER: self._description})
        except _Raced:
            return False
        return True

    def _still_held(self, api: Api) -> Object | None:
        current = None if self.lost else api.get(self.ref)
        if dig(current, "spec", "holderIdentity") != self._identity:
            self.lost = True
            return None
        return current

    def _write(self, api: Api, current: Object | None, notes: dict[str, str]) -> None:
        began = time.time()
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": DURATION,
            "renewTime": self._now().strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        metadata: Object = {"name": self.ref.name, "namespace": self.ref.namespace}
        body = {"apiVersion": self.ref.api_version, "kind": "Lease", "metadata": metadata}
        metadata["annotations"] = notes
        if self.owner:
            metadata["labels"] = {OWNER: self.owner}
            metadata["ownerReferences"] = self.owner_references
        try:
            if current:
                metadata["resourceVersion"] = current["metadata"]["resourceVersion"]
                api.merge(self.ref, body | {"spec": spec})
            else:
                api.create(body | {"spec": spec})
        except ApiError as error:
            if error.status == 409 or (current and error.status == 404):
                raise _Raced from error
            raise
        self._renewed = began

    def _now(self) -> datetime:
        """The server's time, so that all machines agree on when a Lease lapses."""
        return datetime.fromtimestamp(time.time() + self._skew, UTC)


class _Raced(Exception):
    """Someone wrote the Lease between our reading and our writing."""
