"""What the commands that manage things ask for, by name or by file."""

from typing import TYPE_CHECKING

from kubetrial.errors import InputError
from kubetrial.experiments.operations.experiment import ManagedExperiment
from kubetrial.experiments.operations.managed import Managed
from kubetrial.experiments.request import cluster_of, find
from kubetrial.store import Database, Experiments, HostingRecord, Hostings

if TYPE_CHECKING:
    from kubetrial.experiments.operations.hosting import ManagedHosting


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
    from kubetrial.experiments.operations.hosting import ManagedHosting  # slow to import

    return ManagedHosting(database, record)
