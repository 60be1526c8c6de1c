"""Security contexts that pass the `restricted` Pod Security level, and OpenShift's constraints.

Our own containers always have one. A model's has one only where that is demanded, because SageMaker
runs containers as root, and many images count on it.
"""

import re
from typing import NamedTuple

from kubetrial.objects import Object, annotations_of, labels_of
from kubetrial.reader.hosting import KubernetesOptions

_NOBODY = 65534
_LEVEL = "pod-security.kubernetes.io/enforce"
_OPENSHIFT_RANGE = "openshift.io/sa.scc.uid-range"


class SecurityContexts(NamedTuple):
    """The `securityContext` of the containers that we add, and that of the models'."""

    ours: Object
    models: Object


def security_contexts(namespace: Object | None, options: KubernetesOptions) -> SecurityContexts:
    """`namespace` is None if we may not read it."""
    assigned = re.match(r"\d+", annotations_of(namespace or {}).get(_OPENSHIFT_RANGE, ""))
    user = options.run_as_user or (int(assigned[0]) if assigned else None)
    restricted = {
        "runAsUser": user or _NOBODY,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    demanded = user or labels_of(namespace or {}).get(_LEVEL) == "restricted"
    return SecurityContexts(restricted, restricted if demanded else {})
