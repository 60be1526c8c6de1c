"""The labels and annotations that mark what kubetrial has created or patched."""

from kubetrial.spec.objects import Object, annotations_of, dig, labels_of

OWNER = "kubetrial.dev/owner"
"""A label on everything that we create. Nothing without it is ever deleted."""

ATTEMPT = "kubetrial.dev/attempt"
"""An annotation on Jobs and pod templates. It forces fresh pods, and tells them from old ones."""

STOP_FIRST = "kubetrial.dev/stop-old-pods-first"
"""An annotation on pod templates: old pods may be stopped to make room for these, and these for
the next. It is kept there so that a restore knows it too, even one by `sweep`."""

UNDO = "kubetrial.dev/undo"
"""An annotation on patched objects, with their owner and original fields."""

COPY = "kubetrial.dev/copy"
"""A label on a copy and its pods, with the copy's name. It is all that the copy's selectors use."""

SANDBOX = "kubetrial.dev/sandbox"
"""A label on every pod of a trial's sandbox, with the trial's name."""

GATE = "kubetrial-gate"
"""The init container that proves a sandbox's seal before anything else in its pod starts."""


def is_owned(obj: Object, owner: str) -> bool:
    return labels_of(obj).get(OWNER) == owner


def attempt_of(obj: Object) -> str | None:
    return annotations_of(obj).get(ATTEMPT)


def template_attempt(obj: Object) -> str | None:
    """The attempt on the pod template of a workload, a ReplicaSet or a ControllerRevision."""
    return attempt_of(dig(obj.get("data", obj), "spec", "template", default={}))


def with_metadata(obj: Object, field: str, values: dict[str, str]) -> Object:
    """A copy with more `labels` or `annotations`."""
    metadata = obj.get("metadata") or {}
    return obj | {"metadata": metadata | {field: (metadata.get(field) or {}) | values}}
