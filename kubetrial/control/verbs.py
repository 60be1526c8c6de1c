"""What the commands that manage things ask for, by name or by file."""

from collections.abc import Callable

from kubetrial.control.experiment import ManagedExperiment
from kubetrial.control.managed import Managed
from kubetrial.control.request import Request, cluster_of, find
from kubetrial.errors import InputError
from kubetrial.objects import Object
from kubetrial.site import Action
from kubetrial.store import Database, Experiments


def managed(name: str, *, namespace: str | None, context: str | None, local: bool) -> Managed:
    database = Database()
    return ManagedExperiment(
        database, find(database, name, namespace=namespace, context=context, local=local)
    )


def everything(*, namespace: str | None, context: str | None, local: bool) -> list[Managed]:
    database = Database()
    rounds = Experiments(database).matching(namespace=namespace, cluster=cluster_of(context, local))
    latest = {record.identity: record for record in rounds}
    return [ManagedExperiment(database, record) for record in latest.values()]


def roles(request: Request, *, service_account: str | None, user: str | None) -> list[Object]:
    """The roles that the experiment needs, bound to a user or to `[namespace:]account`."""
    from kubetrial.cluster.site import ClusterSite

    if service_account and user:
        raise InputError("give --service-account or --user, not both")
    identity, site, _ = request.locate()
    assert isinstance(site, ClusterSite), "roles are only asked for on a cluster"
    namespace, _, name = (service_account or "kubetrial").rpartition(":")
    subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace or identity.namespace}
    if user:
        subject = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}
    return site.roles(request.definition, subject)


def sweep(namespace: str | None, context: str | None, warn: Callable[[str], None]) -> list[Action]:
    from kubetrial.cluster import sweep
    from kubetrial.cluster.kubeconfig import Kubeconfig

    return sweep.sweep(Kubeconfig.load(context), namespace, warn)
