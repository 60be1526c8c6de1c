"""Usage at this moment, for workloads with no history: from metrics-server, or from a sample."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from kubetrial.kube.client.api import Api
from kubetrial.kube.status.workloads import pods_in
from kubetrial.kube.usage import ContainerKey, UsageReading, counters, metrics_server
from kubetrial.kube.usage.readings import highest
from kubetrial.spec.objects import Ref
from kubetrial.workloads.production import Production, Source
from kubetrial.workloads.scan.model import ListedWorkload

SAMPLED_WORKLOADS = 20
_SAMPLE_SECONDS = 5


def from_metrics_server(
    api: Api, workloads: Sequence[ListedWorkload], *, cluster_wide: bool
) -> dict[Ref, Production]:
    namespaces = [""] if cluster_wide else sorted({each.ref.namespace for each in workloads})
    readings: dict[ContainerKey, UsageReading] = {}
    for namespace in namespaces:
        readings |= metrics_server.read(api, namespace)
    return _by_workload("metrics-server", workloads, readings)


def from_sample(api: Api, workloads: Sequence[ListedWorkload]) -> dict[Ref, Production]:
    """Reads the counters of one pod of each of the first few workloads, all at once."""
    chosen = workloads[:SAMPLED_WORKLOADS]
    pods = (api.get(pods_in(each.ref.namespace).named(each.running[0])) for each in chosen)
    readings = counters.sample(api, [pod for pod in pods if pod], _SAMPLE_SECONDS)
    return _by_workload("sample", chosen, readings)


def _by_workload(
    source: Source,
    workloads: Sequence[ListedWorkload],
    readings: Mapping[ContainerKey, UsageReading],
) -> dict[Ref, Production]:
    owners = {(each.ref.namespace, pod): each.ref for each in workloads for pod in each.running}
    found: dict[Ref, dict[str, UsageReading]] = defaultdict(dict)
    for key, reading in readings.items():
        owner = owners.get((key.namespace, key.pod))
        if owner and reading.cpu_millicores is not None and reading.peak_memory_mib is not None:
            so_far = found[owner].get(key.container, reading)
            found[owner][key.container] = highest([so_far, reading])
    return {ref: Production(source, containers) for ref, containers in found.items()}
