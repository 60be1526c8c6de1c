"""Cleaning up after runs that died, from their Leases alone. Live runs are not touched."""

import threading
import uuid
from collections.abc import Callable
from contextlib import suppress

from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.helm import Helm
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Watches
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object, Ref, labels_of
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster.changes.creator import expires
from kubetrial.trials.cluster.changes.undo import Undoer
from kubetrial.trials.cluster.namespaces.anchor import anchor_ref
from kubetrial.trials.cluster.namespaces.lease import RENEW_EVERY, Lease, NamespaceBusy, lease_in
from kubetrial.trials.conventions import undo_action
from kubetrial.waiting import Stop, in_parallel


def sweep(
    kubeconfig: Kubeconfig, namespace: str | None, warn: Callable[[str], None]
) -> list[Action]:
    """Undo what dead runs left in one namespace, or in all. Returns what was undone."""
    api = Api.connect(kubeconfig).but(timeout=10)
    kind = lease_in(namespace or "")
    leases = api.find(kind, labels=OWNER)
    for page in api.pages(kind, {"fieldSelector": f"metadata.name={kind.name}"}):
        leases += page["items"]
    if namespace and not leases and _is_missing(api, namespace):
        raise InputError(f"{kubeconfig} has no namespace {namespace}; check -n")
    watches = Watches(api)
    try:
        swept = in_parallel(lambda lease: _sweep_one(api, watches, lease, warn), leases)
    finally:
        watches.close()
    return list(dict.fromkeys(action for actions in swept for action in actions))


def _is_missing(api: Api, namespace: str) -> bool:
    try:
        return api.get(Ref("v1", "Namespace", "", namespace)) is None
    except ApiError as error:
        if error.denied:
            return False
        raise


def _sweep_one(
    api: Api, watches: Watches, held: Object, warn: Callable[[str], None]
) -> list[Action]:
    namespace, owner = held["metadata"]["namespace"], labels_of(held).get(OWNER)
    lease = Lease(api, namespace, uuid.uuid4().hex, 1, "a sweep", owner)
    # If the sweep dies too, the Lease still expires with the sandboxes.
    lease.owner_references = held["metadata"].get("ownerReferences", [])
    try:
        lease.take(warn)
    except NamespaceBusy:
        return []

    def guard(_: str) -> None:
        lease.confirm(api)
        if lease.lost and not lease.has_expired(api):
            raise Stopped(f"another run has taken namespace {namespace} from this sweep")

    over, left = Stop(), list(lease.inherited)
    threading.Thread(target=_keep_renewing, args=(lease, api, over), daemon=True).start()
    undo = Undoer(
        ClusterCache(api.but(guard=guard), watches), Helm(api.transport.kubeconfig, Stop()), warn
    )
    try:
        undo.replay(lease.inherited, left.remove)
    finally:
        over.set()
        lease.renew(api, left)
        lease.release(api, clean=not left)
    anchors = {anchor_ref(e.ref.namespace, e.owner) for e in lease.inherited if expires(e)}
    if owner:
        anchors.add(anchor_ref(namespace, owner))
    for anchor in filter(None, map(api.get, anchors)):
        api.delete(anchor)
    return [undo_action(entry) for entry in lease.inherited]


def _keep_renewing(lease: Lease, api: Api, over: Stop) -> None:
    while not over.is_set():
        with suppress(KubetrialError):
            over.sleep(RENEW_EVERY)
            lease.renew(api)
