"""Cuts the table of Kubernetes' fields that offline checks use from a server's OpenAPI document.

kubectl get --raw /openapi/v2 | python tools/kubernetes_shapes.py \
    > kubetrial/files/syntax/kubernetes.json
"""

import json
import re
import sys
from typing import Any

DESCRIBED = (
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "Job",
    "Namespace",
    "PersistentVolumeClaim",
    "Pod",
    "PodDisruptionBudget",
    "ReplicaSet",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "StatefulSet",
)
SPECIAL = {"FieldsV1": "any", "IntOrString": "port", "Quantity": "quantity", "Time": "string"}


def stable_kinds(definitions: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """Each kind's newest stable API version, and the name of its definition."""
    kinds = {}
    for name in sorted(definitions, key=lambda name: (".core." in name, name)):
        match definitions[name].get("x-kubernetes-group-version-kind"):
            case [{"group": group, "version": version, "kind": kind}]:
                stable = name.startswith("io.k8s.") and re.fullmatch(r"v\d+", version)
                if stable and f"{name}List" in definitions:
                    kinds[kind] = (f"{group}/{version}".lstrip("/"), name)
    return kinds


def describe(schema: dict[str, Any], definitions: dict[str, Any], types: dict[str, Any]) -> str:
    """The schema's type in the table's notation. Adds the records that it uses to `types`."""
    if "items" in schema:
        return "[]" + describe(schema["items"], definitions, types)
    if "additionalProperties" in schema:
        return "{}" + describe(schema["additionalProperties"], definitions, types)
    if "$ref" not in schema:
        return str(schema["type"])
    full_name: str = schema["$ref"].rpartition("/")[2]
    name = full_name.rpartition(".")[2]
    if name in SPECIAL:
        return SPECIAL[name]
    fields = {
        key: "any" if key == "status" else describe(field, definitions, types)
        for key, field in definitions[full_name]["properties"].items()
    }
    if types.setdefault(name, fields) != fields:
        raise SystemExit(f"two different types are called {name}")
    return name


def main() -> None:
    definitions = json.load(sys.stdin)["definitions"]
    kinds = stable_kinds(definitions)
    types: dict[str, Any] = {}
    for kind in DESCRIBED:
        describe({"$ref": kinds[kind][1]}, definitions, types)
    versions = {kind: version for kind, (version, _) in sorted(kinds.items())}
    rows = ",\n".join(f'"{name}": {json.dumps(types[name])}' for name in sorted(types))
    print(f'{{"kinds": {json.dumps(versions)},\n"types": {{\n{rows}\n}}}}')


if __name__ == "__main__":
    main()
