"""The reference services of examples/services, and their images in the test cluster."""

import os
import subprocess
from pathlib import Path

import yaml

from tests.support.node import is_test_cluster

ROOT = Path(__file__).parents[2]
SERVICES = ROOT / "examples/services"
WORKLOADS = {
    "jvm": "deployment/orders",
    "go": "deployment/search",
    "node": "deployment/storefront",
    "gunicorn": "deployment/invoices",
    "postgres": "statefulset/ledger",
}
_RENDERERS = {
    "jvm": ["helm", "template", "orders", SERVICES / "jvm/chart"],
    "gunicorn": ["kustomize", "build", SERVICES / "gunicorn/production"],
}


def manifests(service):
    if service in _RENDERERS:
        text = subprocess.check_output(_RENDERERS[service], text=True)
    else:
        text = (SERVICES / service / "app.yaml").read_text()
    return list(yaml.safe_load_all(text))


def load_images(kube, *names):
    """Loads stand-ins into the test cluster. Any other cluster must be able to pull the images."""
    if is_test_cluster(kube):
        environment = os.environ | {"CLUSTER_STATE": str(Path(kube.kubeconfig).parent)}
        subprocess.run([ROOT / "tools/example-images.sh", *names], env=environment, check=True)


def deploy(kube, service):
    """Returns once the service is ready."""
    load_images(kube, service)
    kube.apply(*manifests(service))
