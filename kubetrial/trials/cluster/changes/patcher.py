"""Changing someone else's object, and changing it back.

The original fields travel in an annotation written by the same request as the change, under a
`resourceVersion` precondition, so there is no moment at which the cluster holds a change without
its undo. A Secret's original fields go into a Secret of ours, which the annotation names.

The annotation also says who owned the fields. Giving them back takes a second request, since the
one that restores their values makes them ours again; the journal covers the moment between the two.
"""

import base64
import json
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.errors import InfrastructureFault, KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER, UNDO, with_metadata
from kubetrial.kube.status import settings
from kubetrial.redaction import opened
from kubetrial.spec.objects import (
    Object,
    Ref,
    annotations_of,
    labels_of,
    merge_patch_between,
    ownership,
)
from kubetrial.spec.objects.changes import Change, changes_between, editable, undo
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.waiting import backoff

log = logging.getLogger(__name__)

_UNDO_OF = "kubetrial.dev/undo-of"
_ANNOTATION_LIMIT = 200_000  # an object's annotations may hold 256 KiB in all


@dataclass(frozen=True)
class Patched:
    """An object that has been patched, with what it was before."""

    obj: Object
    original: Object
    changes: list[Change]


@dataclass(frozen=True)
class Patcher:
    """Patches objects so that each patch can be undone, and undoes them."""

    api: Api
    owner: str
    warn: Callable[[str], None]

    def original(self, live: Object) -> Object:
        """The object as it is without any trial's patch."""
        return self._original(live)[0]

    def preview(self, live: Object, edit: Callable[[Object], Object]) -> list[Change]:
        """What `apply` would change, as the server's dry run has it."""
        original, _ = self._original(live)
        tried = self._write(live, edit(original), dry_run=True)
        return changes_between(original, _tidy(editable(tried)))

    def apply(
        self, ref: Ref, edit: Callable[[Object], Object], record: Callable[[JournalEntry], None]
    ) -> Patched | None:
        """Make the object what `edit` makes of its original. None if there is no such object."""
        for _ in backoff(self.api.stop, 30, first=0.02):
            if (live := self.api.get(ref)) is None:
                return None
            self._refuse_if_foreign(live)
            original, edited = self._original(live)
            try:
                tried = self._write(live, asked := edit(original), dry_run=True)
                desired = _tidy(editable(tried))  # with defaults filled in and units normalised
                settings.raise_if_altered(asked, desired, original)
                changes = changes_between(original, desired)
                owners = ownership.taken(live, tried, _note_of(live).get("owners"))
                data: Object = {"uid": _uid(live), "owners": owners}
                data |= {} if _is_secret(ref) else {"changes": changes}
                record(JournalEntry(kind="patch", ref=ref, owner=self.owner, data=data))
                note = self._note(live, changes, owners)
                written = self._write(live, with_metadata(desired, "annotations", {UNDO: note}))
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
            else:
                self._finish(live, edited, keep=json.loads(note).get("secret"))
                return Patched(written, original, changes)
        raise InfrastructureFault(Reason.PATCH_CONFLICT, f"{ref} keeps changing while we patch it")

    def revert(self, entry: JournalEntry) -> None:
        """Put our fields back. The journal's copy serves if someone removed the annotation."""
        for _ in backoff(self.api.stop, 30, first=0.02):
            live = self.api.get(entry.ref)
            if live is None or _note_of(live).get("owner", self.owner) != self.owner:
                return
            journalled = entry.data if entry.data.get("uid") == _uid(live) else {}
            original, edited = self._original(live, journalled.get("changes"))
            try:
                restored = self._write(live, original)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
            else:
                self._finish(live, edited, keep=None)
                give_back(self.api, restored, (journalled | _note_of(live)).get("owners"))
                return
        raise KubetrialError(f"{entry.ref} keeps changing while we restore it")

    def disown(self, ref: Ref) -> None:
        """Remove our label and annotation from an object, leaving it otherwise as it is."""
        if live := self.api.get(ref):
            marks = {"labels": {OWNER: None}, "annotations": {UNDO: None}}
            unmarked = self.api.merge(ref, {"metadata": marks})
            self._finish(live, [], keep=None)
            if note := _note_of(live):
                give_back(self.api, unmarked, note.get("owners"))

    def _original(
        self, live: Object, journalled: list[Change] | None = None
    ) -> tuple[Object, list[str]]:
        ref, note, obj = Ref.of(live), _note_of(live), editable(live)
        changes = note.get("changes", journalled or [])
        if "secret" in note:
            holder = self.api.get(Ref("v1", "Secret", ref.namespace or "default", note["secret"]))
            if holder is None:
                raise KubetrialError(f"Secret {note['secret']}, with the original {ref}, is gone")
            changes = json.loads(base64.b64decode(holder["data"]["changes"]))
        if _is_secret(ref):
            opened(live)
        obj["metadata"].get("annotations", {}).pop(UNDO, None)
        original, edited = undo(obj, changes)
        return _tidy(original), edited

    def _write(self, live: Object, desired: Object, *, dry_run: bool = False) -> Object:
        if not (patch := merge_patch_between(editable(live), editable(desired))):
            return live
        if not dry_run:
            version = live["metadata"]["resourceVersion"]
            patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": version}
        return self.api.merge(Ref.of(live), patch, dry_run=dry_run)

    def _note(self, live: Object, changes: list[Change], owners: list[Object]) -> str:
        ref, common = Ref.of(live), {"owner": self.owner, "owners": owners}
        note = json.dumps(common | {"changes": changes})
        if not _is_secret(ref) and len(note) < _ANNOTATION_LIMIT:
            return note
        name = f"kubetrial-undo-{secrets.token_hex(6)}"
        labels = {OWNER: self.owner, _UNDO_OF: _uid(live)}
        metadata = {"name": name, "namespace": ref.namespace or "default", "labels": labels}
        # The Secret goes with its object, should that be deleted while patched.
        parent = {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name}
        holder = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata | {"ownerReferences": [parent | {"uid": _uid(live)}]},
            "stringData": {"changes": json.dumps(changes)},
        }
        self.api.create(holder)
        return json.dumps(common | {"secret": name})

    def _finish(self, before: Object, edited: list[str], keep: str | None) -> None:
        ref = Ref.of(before)
        if edited:
            self.warn(f"{ref}: someone else has set {', '.join(edited)}; their change is kept")
        if _is_secret(ref) or "secret" in _note_of(before):
            holders = Ref("v1", "Secret", ref.namespace or "default")
            for holder in self.api.find(holders, f"{_UNDO_OF}={_uid(before)}"):
                if holder["metadata"]["name"] != keep:
                    self.api.delete(holder)

    def _refuse_if_foreign(self, live: Object) -> None:
        """Refuse a cluster-wide object that another run has patched: no Lease shows if it lives."""
        other = _note_of(live).get("owner", self.owner)
        if other != self.owner and not live["metadata"].get("namespace"):
            raise KubetrialError(
                f"{Ref.of(live)} is patched by experiment {other}; "
                "wait for that, or run `kubetrial sweep` if it has died"
            )


def give_back(api: Api, obj: Object, owners: list[Object] | None) -> None:
    """Return the fields that we own to their managers, unless we created the object."""
    ref = Ref.of(obj)
    for _ in backoff(api.stop, 30, first=0.02):
        if OWNER in labels_of(obj) or (fields := ownership.given_back(obj, owners)) is None:
            return
        log.debug("giving the fields of %s back to their managers", ref)
        version = obj["metadata"]["resourceVersion"]
        try:
            api.merge(ref, {"metadata": {"managedFields": fields, "resourceVersion": version}})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            obj = api.get(ref) or {}
        else:
            return
    raise KubetrialError(f"{ref} keeps changing while we give its fields back")


def _note_of(obj: Object) -> Object:
    try:
        return dict(json.loads(annotations_of(obj).get(UNDO, "{}")))
    except (ValueError, TypeError) as error:
        raise KubetrialError(
            f"the {UNDO} annotation of {Ref.of(obj)} is damaged; restore it by hand and remove that"
        ) from error


def _tidy(obj: Object) -> Object:
    if not obj["metadata"].get("annotations"):
        obj["metadata"].pop("annotations", None)
    return obj


def _is_secret(ref: Ref) -> bool:
    return (ref.api_version, ref.kind) == ("v1", "Secret")


def _uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])
