"""One custom resource: what it declares, its finalizer and its status."""

import hashlib
import json
from typing import Any

from kubetrial.kube.client.api import Api
from kubetrial.objects import Object, Ref, annotations_of, dig, labels_of, merge_patch_between

_FINALIZER = "kubetrial.dev/teardown"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class CustomResource:
    """Reads one applied resource, and writes its finalizer and its status."""

    def __init__(self, api: Api, obj: Object) -> None:
        self._api, self.obj, self.ref = api, obj, Ref.of(obj)

    @property
    def status(self) -> Object:
        return dict(self.obj.get("status") or {})

    @property
    def deleting(self) -> bool:
        return bool(dig(self.obj, "metadata", "deletionTimestamp"))

    @property
    def declared(self) -> Object:
        """The resource as its author wrote it."""
        metadata = {
            "name": self.ref.name,
            "namespace": self.ref.namespace,
            "labels": labels_of(self.obj),
            "annotations": {
                k: v for k, v in annotations_of(self.obj).items() if k != _LAST_APPLIED
            },
        }
        written = {key: self.obj[key] for key in ("apiVersion", "kind", "spec") if key in self.obj}
        return written | {"metadata": metadata}

    @property
    def digest(self) -> str:
        """Unlike the generation, this changes with the annotations too."""
        return hashlib.sha256(json.dumps(self.declared, sort_keys=True).encode()).hexdigest()[:12]

    @property
    def changed(self) -> bool:
        """Whether it declares something that has not been acted on."""
        return self.status.get("digest") != self.digest

    def hold(self, held: bool) -> None:
        """Add or remove our finalizer, which makes a deletion wait for our teardown."""
        finalizers = dig(self.obj, "metadata", "finalizers", default=[])
        if (_FINALIZER in finalizers) != held:
            wanted = [each for each in finalizers if each != _FINALIZER] + [_FINALIZER] * held
            version = self.obj["metadata"]["resourceVersion"]
            patch = {"metadata": {"finalizers": wanted, "resourceVersion": version}}
            self.obj = self._api.merge(self.ref, patch)

    def report(self, **fields: Any) -> None:
        """Set these fields of the status, if they differ. None removes one."""
        if message := fields.get("message"):  # kubectl has no such option
            fields["message"] = message.replace("use --new", "delete it and apply it again")
        fields["observedGeneration"] = self.obj["metadata"]["generation"]
        wanted = {k: v for k, v in (self.status | fields).items() if v is not None}
        if wanted != self.status:
            patch = {"status": merge_patch_between(self.status, wanted)}
            self._api.call("PATCH", f"{self._api.path(self.ref)}/status", body=patch)
            self.obj = self.obj | {"status": wanted}
