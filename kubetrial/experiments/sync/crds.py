"""The custom resources. Their specs are open, as our reader gives better errors than a schema."""

from collections.abc import Mapping, Sequence

from kubetrial.files import hosting
from kubetrial.files.redsky.layouts import API_VERSIONS
from kubetrial.spec import API_VERSION
from kubetrial.spec.objects import Object

MANAGED_BY = "app.kubernetes.io/managed-by"
"""Only definitions with this label are followed, as others may have a controller of their own."""

_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_EXPERIMENT_COLUMNS = {"Trials": "trials", "Best": "best"}
_TRIAL_COLUMNS = {"Assignments": "assignments", "Values": "values", "Reason": "reason"}


def definitions(*, stormforge: bool) -> list[Object]:
    groups: dict[str, list[str]] = {}
    for version in API_VERSIONS if stormforge else (API_VERSION,):
        groups.setdefault(version.partition("/")[0], []).append(version)
    return [
        *(_define("Experiment", versions, _EXPERIMENT_COLUMNS) for versions in groups.values()),
        _define("Trial", [API_VERSION], _TRIAL_COLUMNS),
        _define(hosting.KIND, [hosting.API_VERSION], {}),
    ]


def _define(kind: str, api_versions: Sequence[str], columns: Mapping[str, str]) -> Object:
    group, plural = api_versions[0].partition("/")[0], f"{kind.lower()}s"
    printed = [
        {"name": title, "type": "string", "jsonPath": f".status.{field}"}
        | ({"priority": 1} if field == "message" else {})
        for title, field in {"Phase": "phase", **columns, "Message": "message"}.items()
    ]
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    schema = {"type": "object", "properties": {"spec": _OPEN, "status": _OPEN}}
    versions = [
        {
            "name": api_version.partition("/")[2],
            "served": True,
            "storage": api_version == api_versions[0],
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}},
            "additionalPrinterColumns": [*printed, age],
        }
        for api_version in api_versions
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": {MANAGED_BY: "kubetrial"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }
