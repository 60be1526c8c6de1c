"""What the commands that manage things ask for, by name or by file."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kubetrial.control.experiment import ManagedExperiment
from kubetrial.control.managed import Managed
from kubetrial.control.request import Request, cluster_of, find
from kubetrial.errors import InputError
from kubetrial.objects import Object, Ref
from kubetrial.reader import hosting
from kubetrial.site import Action
from kubetrial.store import Database, Experiments, HostingRecord, Hostings

if TYPE_CHECKING:
    from kubetrial.control.hosting.managed import ManagedHosting


def managed(name: str, *, namespace: str | None, context: str | None, local: bool) -> Managed:
    """What a name means. `experiment/NAME` and `hostingdeployment/NAME` tell namesakes apart."""
    database, cluster = Database(), cluster_of(context, local)
    kind, _, name = name.rpartition("/")
    kind, where = kind.lower(), {"name": name, "namespace": namespace, "cluster": cluster}
    if kind not in ("", "experiment", "hostingdeployment"):
        raise InputError(f"{kind}/{name} has an unknown kind; use experiment or hostingdeployment")
    if not kind and Hostings(database).matching(**where):
        if Experiments(database).matching(**where):
            raise InputError(
                f"{name} could be experiment/{name} or hostingdeployment/{name}; say which"
            )
        kind = "hostingdeployment"
    if kind == "hostingdeployment":
        return _hosting(database, _the_hosting(database, name, namespace, cluster))
    return ManagedExperiment(
        database, find(database, name, namespace=namespace, context=context, local=local)
    )


def everything(*, namespace: str | None, context: str | None, local: bool) -> list[Managed]:
    database, cluster = Database(), cluster_of(context, local)
    rounds = Experiments(database).matching(namespace=namespace, cluster=cluster)
    latest = {record.identity: record for record in rounds}
    hostings = Hostings(database).matching(namespace=namespace, cluster=cluster)
    return [
        *(ManagedExperiment(database, record) for record in latest.values()),
        *(_hosting(database, record) for record in hostings),
    ]


def stored_hostings(
    database: Database, name: str | None, namespace: str | None, context: str | None
) -> list[HostingRecord]:
    """The one deployment that a name means or, with no name, all of them."""
    cluster = cluster_of(context, local=False)
    if name:
        return [_the_hosting(database, name, namespace, cluster)]
    return Hostings(database).matching(namespace=namespace, cluster=cluster)


def roles(request: Request, *, service_account: str | None, user: str | None) -> list[Object]:
    """The roles that the experiment needs, bound to a user or to `[namespace:]account`."""
    from kubetrial.cluster.site import ClusterSite
    from kubetrial.control.hosting.site import HostingSite

    if service_account and user:
        raise InputError("give --service-account or --user, not both")
    identity, site, _ = request.locate()
    if isinstance(site, HostingSite):
        raise InputError(
            f"roles are not worked out for a {hosting.KIND}; docs/hosting.md lists them"
        )
    assert isinstance(site, ClusterSite), "roles are only asked for on a cluster"
    namespace, _, name = (service_account or "kubetrial").rpartition(":")
    subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace or identity.namespace}
    if user:
        subject = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}
    return site.roles(request.definition, subject)


def sweep(namespace: str | None, context: str | None, warn: Callable[[str], None]) -> list[Action]:
    from kubetrial.cluster import sweep
    from kubetrial.cluster.kubeconfig import Kubeconfig

    config, database = Kubeconfig.load(context), Database()
    undone = sweep.sweep(config, namespace, warn)
    # Only the store knows what a hosting deployment was before its experiment.
    for record in Hostings(database).matching(namespace=namespace, cluster=config.server):
        if record.experiment and record.wanted == "run" and _hosting(database, record).restore():
            ref = Ref(hosting.API_VERSION, hosting.KIND, record.namespace, record.name)
            undone.append(Action("update", ref, "restored"))
    return undone


def _the_hosting(
    database: Database, name: str, namespace: str | None, cluster: str | None
) -> HostingRecord:
    found = Hostings(database).matching(name=name, namespace=namespace, cluster=cluster)
    if len(found) > 1:
        listed = "".join(f"\n  {record.identity}" for record in found)
        raise InputError(f"{name} could be any of these; add -n or --context:{listed}")
    if not found:
        raise InputError(
            f"the store {database} has no such hosting deployment as {name}; "
            "`kubetrial status` lists those that it has"
        )
    return found[0]


def _hosting(database: Database, record: HostingRecord) -> "ManagedHosting":
    from kubetrial.control.hosting.managed import ManagedHosting  # slow to import

    return ManagedHosting(database, record)
