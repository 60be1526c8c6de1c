"""A namespace as a worker: the properties that its labels and its quotas give it."""

from collections.abc import Iterator

from kubetrial.backends import WorkerInfo
from kubetrial.backends.cluster.namespaces.lease_manager import namespace_ref
from kubetrial.backends.cluster.namespaces.selection import TrialNamespace
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.objects import Object, Ref, dig, labels_of, parse_quantity

_QUOTAS = {
    "cpu": (("cpu_count", "1"), ("cpu_millis", "1m")),
    "memory": (("memory_kb", "1Ki"),),
    "nvidia.com/gpu": (("gpu_count", "1"),),
}


def offer_of(api: Api, place: TrialNamespace) -> WorkerInfo:
    """The namespace as a scheduler sees it, without the properties that we may not read."""
    amounts = sorted(_amounts(api, place.namespace), reverse=True)  # so that the tightest wins
    properties = {name: str(amount) for name, amount in amounts}
    properties |= labels_of(_namespace(api, place))
    return WorkerInfo(place.namespace, properties, frozenset(map(str, place.shared)))


def _namespace(api: Api, place: TrialNamespace) -> Object | None:
    ref = namespace_ref(place.namespace)
    coming = next((obj for obj in place.documents if Ref.of(obj) == ref), None)
    try:
        return api.get(ref) or coming
    except ApiError as error:
        if error.denied:
            return coming
        raise


def _amounts(api: Api, namespace: str) -> Iterator[tuple[str, int]]:
    for quota in api.find_if_allowed(Ref("v1", "ResourceQuota", namespace)) or ():
        if dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector"):
            continue  # it limits only some pods
        for resource, hard in dig(quota, "spec", "hard", default={}).items():
            bare = resource.removeprefix("requests.").removeprefix("limits.")
            for name, unit in _QUOTAS.get(bare, ()):
                yield name, int(parse_quantity(hard) / parse_quantity(unit))
