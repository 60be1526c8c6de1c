"""The security contexts of a deployment's containers.

A security context lets a pod pass the `restricted` Pod Security level, and OpenShift. Our own
containers always have one. A model's has one only where that is demanded, because SageMaker runs
containers as root, and many images count on it.
"""

from typing import NamedTuple

from kubetrial.files.hosting import KubernetesOptions
from kubetrial.kube.namespace_policy import user_id_of
from kubetrial.spec.objects import Object, labels_of

_NOBODY = 65534
_LEVEL = "pod-security.kubernetes.io/enforce"


class SecurityContexts(NamedTuple):
    """The `securityContext` of the containers that we add, and that of the models'."""

    ours: Object
    models: Object


def security_contexts(namespace: Object | None, options: KubernetesOptions) -> SecurityContexts:
    """`namespace` is None if we may not read it."""
    user = options.run_as_user or user_id_of(namespace)
    restricted = {
        "runAsUser": user or _NOBODY,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    demanded = user or labels_of(namespace or {}).get(_LEVEL) == "restricted"
    return SecurityContexts(restricted, restricted if demanded else {})
