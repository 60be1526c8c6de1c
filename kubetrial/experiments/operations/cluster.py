"""The operations that act on a whole cluster: printing the roles that a run needs, and sweeping."""

from collections.abc import Callable

from kubetrial.errors import InputError
from kubetrial.experiments.request import Request
from kubetrial.files import hosting
from kubetrial.hosting.tuning.backend import HostingBackend
from kubetrial.hosting.tuning.override import restore_after_experiment
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.spec.objects import Object, Ref
from kubetrial.store import Database, Hostings
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster import sweep as leases
from kubetrial.trials.cluster.backend import ClusterBackend


def roles(request: Request, *, service_account: str | None, user: str | None) -> list[Object]:
    """The roles that the experiment needs, bound to a user or to `[namespace:]account`."""

    if service_account and user:
        raise InputError("give --service-account or --user, not both")
    identity, backend, _ = request.locate()
    if isinstance(backend, HostingBackend):
        raise InputError(
            f"roles are not worked out for a {hosting.KIND}; docs/hosting.md lists them"
        )
    assert isinstance(backend, ClusterBackend), "roles are only asked for on a cluster"
    namespace, _, name = (service_account or "kubetrial").rpartition(":")
    subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace or identity.namespace}
    if user:
        subject = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}
    return backend.roles(request.definition, subject)


def sweep(namespace: str | None, context: str | None, warn: Callable[[str], None]) -> list[Action]:
    """Undo what dead runs have left, and return what was undone."""
    config, database = Kubeconfig.load(context), Database()
    undone = leases.sweep(config, namespace, warn)
    # Only the store knows what a hosting deployment was before its experiment.
    for record in Hostings(database).matching(namespace=namespace, cluster=config.server):
        if record.wanted == "run" and restore_after_experiment(database, record):
            ref = Ref(hosting.API_VERSION, hosting.KIND, record.namespace, record.name)
            undone.append(Action("update", ref, "restored"))
    return undone
