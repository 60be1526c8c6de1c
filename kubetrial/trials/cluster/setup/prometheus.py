"""The built-in Prometheus and Pushgateway: one pod for each trial, so no value outlives its trial.

Old files hard-code the Services' names, so both of the names that they use are kept.
"""

import json
import os
import re

from kubetrial.files.templates.trial import prometheus_service
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object

NAME = "kubetrial-prometheus"

_IMAGES = {
    "prometheus": "docker.io/prom/prometheus:v3.5.0",
    "pushgateway": "docker.io/prom/pushgateway:v1.11.1",
}
_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
_RBAC = "rbac.authorization.k8s.io"


def address(namespace: str) -> str:
    return f"http://{prometheus_service(namespace)}.{namespace}.svc:9090"


def needs_cadvisor(experiment: Experiment) -> bool:
    """Whether any query is about containers. Reading those series takes a ClusterRole."""
    return any(
        re.search(r"[uU]tilization\b|\bcontainer_", metric.query + metric.error_query)
        for metric in experiment.spec.metrics
        if metric.type == "prometheus"
    )


def manifests(namespace: str, labels: dict[str, str], *, cadvisor: bool) -> list[Object]:
    selector = {"app": "prometheus", "app.kubernetes.io/name": NAME}

    def made(kind: str, name: str = NAME, **fields: object) -> Object:
        metadata = {"name": name, "namespace": namespace, "labels": labels | selector}
        version = f"{_RBAC}/v1" if "Role" in kind else "v1"
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    ports = [{"name": "prometheus", "port": 9090}, {"name": "pushgateway", "port": 9091}]
    objects = [
        made("ConfigMap", data={"prometheus.yml": json.dumps(_configuration(namespace, cadvisor))}),
        *(
            made(
                "Service",
                prometheus_service(namespace, brand),
                spec={"selector": selector, "ports": ports},
            )
            for brand in ("optimize", "redsky")
        ),
        made("Pod", spec=_pod(cadvisor)),
    ]
    if not cadvisor:
        return objects
    role = f"{NAME}-{namespace}"
    rules = [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes/metrics"], "verbs": ["get"]},
    ]
    return [
        made("ServiceAccount"),
        made("ClusterRole", role, rules=rules),
        made(
            "ClusterRoleBinding",
            role,
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        ),
        *objects,
    ]


def _configuration(namespace: str, cadvisor: bool) -> Object:
    pushed = {
        "job_name": "pushgateway",
        "scrape_interval": "1s",
        "honor_labels": True,
        "static_configs": [{"targets": ["127.0.0.1:9091"]}],
    }
    containers = {
        "job_name": "cadvisor",
        "scrape_interval": "2s",
        "scheme": "https",
        "metrics_path": "/metrics/cadvisor",
        "bearer_token_file": _TOKEN,
        "tls_config": {"insecure_skip_verify": True},  # kubelets mostly sign their own
        "kubernetes_sd_configs": [{"role": "node"}],
        "metric_relabel_configs": [
            {"action": "keep", "source_labels": ["namespace"], "regex": namespace}
        ],
    }
    return {"scrape_configs": [pushed, containers] if cadvisor else [pushed]}


def _pod(cadvisor: bool) -> Object:
    prometheus = _container(
        "prometheus", 9090, "--config.file=/config/prometheus.yml", "--storage.tsdb.path=/data"
    )
    prometheus["volumeMounts"] = [{"name": n, "mountPath": f"/{n}"} for n in ("config", "data")]
    return {
        "containers": [prometheus, _container("pushgateway", 9091)],
        "volumes": [
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "data", "emptyDir": {}},
        ],
        "serviceAccountName": NAME if cadvisor else "default",
        "automountServiceAccountToken": cadvisor,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "fsGroup": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def _container(name: str, port: int, *arguments: str) -> Object:
    return {
        "name": name,
        "image": os.environ.get(f"KUBETRIAL_{name.upper()}_IMAGE") or _IMAGES[name],
        "command": [f"/bin/{name}", *arguments],
        "readinessProbe": {
            "httpGet": {"path": "/-/ready", "port": port},
            "periodSeconds": 1,
            "failureThreshold": 30,
        },
        "resources": {
            "requests": {"cpu": "25m", "memory": "64Mi"},
            "limits": {"cpu": "1", "memory": "1Gi"},
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
