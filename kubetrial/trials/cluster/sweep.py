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
from kubetrial.spec.objects import Ref
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster.changes.undo import Undoer
from kubetrial.trials.cluster.namespaces.lease import RENEW_EVERY, Lease, NamespaceBusy, lease_in
from kubetrial.trials.conventions import undo_action
from kubetrial.waiting import Stop, in_parallel


def sweep(
    kubeconfig: Kubeconfig, namespace: str | None, warn: Callable[[str], None]
) -> list[Action]:
    """Undo what dead runs left in one namespace, or in all. Returns what was undone."""
    api = Api.connect(kubeconfig).but(timeout=10)
    query = {"fieldSelector": f"metadata.name={lease_in('').name}"}
    leases = [
        item for page in api.pages(lease_in(namespace or ""), query) for item in page["items"]
    ]
    if namespace and not leases and _is_missing(api, namespace):
        raise InputError(f"{kubeconfig} has no namespace {namespace}; check -n")
    watches = Watches(api)
    try:
        swept = in_parallel(
            lambda lease: _sweep_one(api, watches, lease["metadata"]["namespace"], warn), leases
        )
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
    api: Api, watches: Watches, namespace: str, warn: Callable[[str], None]
) -> list[Action]:
    lease = Lease(api, namespace, uuid.uuid4().hex, 1, "a sweep")
    try:
        lease.take(warn)
    except NamespaceBusy:
        return []

    def guard(_: str) -> None:
        lease.confirm(api)
        if lease.lost:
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
    return [undo_action(entry) for entry in lease.inherited]


def _keep_renewing(lease: Lease, api: Api, over: Stop) -> None:
    while not over.is_set():
        with suppress(KubetrialError):
            over.sleep(RENEW_EVERY)
            lease.renew(api)
