"""Works out and makes edits of live objects that are meant to stay.

Unlike a trial's, they leave no annotation. A Deployment would copy one to its ReplicaSet, from
which `kubectl rollout undo` could bring it back long after. Their undo is in the journal alone.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import UNDO, with_metadata
from kubetrial.kube.status import workloads
from kubetrial.redaction import opened
from kubetrial.spec.objects import (
    Object,
    PatchError,
    Ref,
    annotations_of,
    merge_patch_between,
    ownership,
)
from kubetrial.spec.objects.changes import Change, changes_between, editable
from kubetrial.spec.objects.fields import Conflict, carried_over
from kubetrial.store import JournalEntry
from kubetrial.trials.cluster.changes.patcher import give_back
from kubetrial.trials.cluster.changes.targets import PatchTarget, find_targets
from kubetrial.waiting import backoff

_RESTARTED = "kubectl.kubernetes.io/restartedAt"


@dataclass(frozen=True)
class PermanentChange:
    """An edit of one live object, with the fields that it would change."""

    ref: Ref
    changes: list[Change]
    """As the server's dry run has them."""
    edit: Callable[[Object], Object]


def edits_for(api: Api, trial: RenderedTrial) -> list[PermanentChange]:
    """What would change, the restart of pods that read a changed ConfigMap or Secret included."""
    edits: list[PermanentChange] = []
    for ref, target in find_targets(api, trial, api.find, api.get).items():
        live = _live(api, ref)
        read = (e.ref for e in edits if e.ref.kind in ("ConfigMap", "Secret"))
        stale = target.reads_patched and any(workloads.uses(live, source) for source in read)
        edit = _editor(target, restart=stale)
        if changes := _tried(api, live, edit):
            edits.append(PermanentChange(ref, changes, edit))
    return edits


def patched_objects(api: Api, trial: RenderedTrial) -> list[tuple[Object, Object]]:
    """Each object that the trial patches, as it is and as it would be. It only reads."""
    pairs = []
    for ref, target in find_targets(api, trial, api.find, api.get).items():
        if target.patches:
            live = editable(_live(api, ref))
            try:
                pairs.append((live, target.edit(live, token=None)))
            except PatchError as error:
                raise InputError(f"the patch no longer fits {ref}: {error}") from error
    return pairs


def edits_back(api: Api, pairs: Iterable[tuple[Object, Object]]) -> list[PermanentChange]:
    """What would return each live object from the second of a pair to the first."""
    edits: list[PermanentChange] = []
    for before, after in pairs:
        ref, edit = Ref.of(after), partial(_taken_back, before, after)
        if changes := _tried(api, _live(api, ref), edit):
            edits.append(PermanentChange(ref, changes, edit))
    return edits


def restart_of(api: Api, ref: Ref) -> PermanentChange:
    edit = _editor(PatchTarget(), restart=True)
    return PermanentChange(ref, _tried(api, _live(api, ref), edit), edit)


def carry_out(api: Api, edit: PermanentChange, record: Callable[[JournalEntry], None]) -> None:
    """Make the change that was shown, and no other. Its fields keep the managers that they had."""
    for _ in backoff(api.stop, 30, first=0.02):
        live = _live(api, edit.ref)
        if _tried(api, live, edit.edit) != edit.changes:
            break
        patch = merge_patch_between(editable(live), editable(edit.edit(live)))
        version = {"resourceVersion": live["metadata"]["resourceVersion"]}
        undo = {"uid": live["metadata"]["uid"], "changes": edit.changes}
        undo["owners"] = ownership.taken(live, api.merge(edit.ref, patch, dry_run=True), None)
        record(JournalEntry(kind="patch", ref=edit.ref, owner="", data=undo))
        try:
            written = api.merge(edit.ref, patch | {"metadata": patch.get("metadata", {}) | version})
        except ApiError as error:
            if error.status != 409:
                raise
        else:
            give_back(api, written, ownership.taken(live, written, None))
            return
    raise KubetrialError(f"{edit.ref} has changed meanwhile, and is left as it is; promote again")


def _taken_back(before: Object, after: Object, live: Object) -> Object:
    try:
        obj: Object = carried_over(after, before, editable(live))
    except Conflict as conflict:
        raise InputError(f"{Ref.of(live)} cannot be taken back: {conflict}") from None
    return obj


def _editor(target: PatchTarget, *, restart: bool) -> Callable[[Object], Object]:
    stamp = {_RESTARTED: datetime.now(UTC).isoformat(timespec="seconds")}

    def edit(live: Object) -> Object:
        obj = target.edit(editable(live), token=None)
        if restart:
            obj["spec"]["template"] = with_metadata(obj["spec"]["template"], "annotations", stamp)
        return obj

    return edit


def _live(api: Api, ref: Ref) -> Object:
    if (live := api.get(ref)) is None:
        raise InputError(f"there is no {ref} to change; name the namespace that has it with --to")
    if UNDO in annotations_of(live):
        raise InputError(
            f"{ref} has a trial's settings; wait for that run, or run `kubetrial sweep` if it died"
        )
    if ref.kind == "Secret":
        opened(live)
    return live


def _tried(api: Api, live: Object, edit: Callable[[Object], Object]) -> list[Change]:
    ref, before = Ref.of(live), editable(live)
    try:
        patch = merge_patch_between(before, editable(edit(live)))
    except PatchError as error:
        raise InputError(f"the patch no longer fits {ref}: {error}") from error
    return changes_between(before, editable(api.merge(ref, patch, dry_run=True))) if patch else []
