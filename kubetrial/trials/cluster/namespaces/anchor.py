"""Makes a run's sandboxes expire by themselves, with no process of ours alive.

The anchor is a Job that runs no pod, and owns every object of the sandboxes in its namespace. The
run keeps moving its deadline. Once that passes, Kubernetes deletes the Job and all that it owns.
"""

import hashlib
import time

from kubetrial.errors import InfrastructureFault
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER
from kubetrial.kube.status import pods
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.waiting import backoff

LIFETIME = 180
"""Seconds for which a sandbox outlives its run. Its pods have two more minutes in which to stop."""
_EXTENSIONS_PER_LIFETIME = 9
_REPLACE_TIMEOUT = 30


def name_for(owner: str) -> str:
    """The name of an experiment's anchor, and of the Lease that it holds beside others' Leases."""
    return f"kubetrial-{hashlib.sha256(owner.encode()).hexdigest()[:10]}"


def anchor_ref(namespace: str, owner: str) -> Ref:
    return Ref("batch/v1", "Job", namespace, name_for(owner))


class Anchor:
    """One experiment's anchor in one namespace. A resumed run takes over the one that it finds."""

    def __init__(self, api: Api, namespace: str, owner: str, lifetime: int = LIFETIME) -> None:
        self._ref, self._lifetime = anchor_ref(namespace, owner), lifetime
        self._job = self._create_or_adopt(api, owner)
        age = (api.clock() - pods.created(self._job)).total_seconds()
        self._created_at = time.time() - age
        self._extended_at = 0.0
        self.extend(api)

    @property
    def owner_reference(self) -> Object:
        uid = self._job["metadata"]["uid"]
        return {"apiVersion": "batch/v1", "kind": "Job", "name": self._ref.name, "uid": uid}

    def extend(self, api: Api) -> None:
        """Move the deadline, unless that was done a moment ago."""
        now = time.time()
        if now - self._extended_at >= self._lifetime / _EXTENSIONS_PER_LIFETIME:
            deadline = int(now - self._created_at) + self._lifetime
            api.merge(self._ref, {"spec": {"activeDeadlineSeconds": deadline}})
            self._extended_at = now

    def delete(self, api: Api) -> None:
        api.delete(self._job)

    def _create_or_adopt(self, api: Api, owner: str) -> Object:
        for _ in backoff(api.stop, _REPLACE_TIMEOUT, longest=1):
            try:
                return api.create(manifest(self._ref, owner))
            except ApiError as error:
                if error.status != 409:
                    raise
            existing = api.get(self._ref)
            if existing and not _has_expired(existing):
                return existing
        raise InfrastructureFault(Reason.TEARDOWN_FAILED, f"{self._ref} has expired, but stays")


def _has_expired(job: Object) -> bool:
    failed = pods.condition(job, "FailureTarget") or pods.condition(job, "Failed")
    return bool(failed) or pods.is_leaving(job)


def manifest(ref: Ref, owner: str) -> Object:
    """Its pod is never created, but admission policies look at the template all the same."""
    amounts = {"cpu": "10m", "memory": "16Mi"}
    container = {
        "name": "never-started",
        "image": "busybox:1.36",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod_spec = {
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    return {
        "apiVersion": ref.api_version,
        "kind": ref.kind,
        "metadata": {"name": ref.name, "namespace": ref.namespace, "labels": {OWNER: owner}},
        "spec": {
            "parallelism": 0,
            "completions": 1,
            "activeDeadlineSeconds": LIFETIME,
            "ttlSecondsAfterFinished": 0,
            "template": {"spec": pod_spec},
        },
    }
