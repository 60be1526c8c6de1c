"""Giving a shell to a container whose image has none, as `kubectl debug --target` does.

The ephemeral container sees the target's processes, and so its files under /proc/PID/root, provided
that both run as the same user. It gets no right that the target lacks. It cannot be removed, and
goes with the pod, so this is only for pods that are about to be replaced anyway.
"""

import secrets
from dataclasses import dataclass, field

from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.status import pods
from kubetrial.kube.usage.readings import UsageUnavailable
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.waiting import backoff

User = tuple[int, int]
"""A user ID and a group ID."""

_START_TIMEOUT = 30
_DISTROLESS_USER = (65532, 65532)
_INHERITED = ("capabilities", "runAsNonRoot", "seccompProfile", "seLinuxOptions", "appArmorProfile")


@dataclass(frozen=True)
class ImageUsers:
    """Remembers the user that an image without a shell runs as, which takes seconds to find out."""

    _known: dict[str, User] = field(default_factory=dict)

    def learn(self, container: Object, user: User) -> None:
        self._known[container["image"]] = user

    def guess(self, pod: Object, container: Object) -> User:
        """What was learnt, or else what the pod declares, or else the likeliest."""
        context = dig(pod, "spec", "securityContext", default={})
        context = context | container.get("securityContext", {})
        user, group = _DISTROLESS_USER if context.get("runAsNonRoot") else (0, 0)
        if "runAsUser" in context:
            user, group = context["runAsUser"], 0
        return self._known.get(container["image"], (user, context.get("runAsGroup", group)))


def manifest(target: Object, image: str, user: User) -> Object:
    own = target.get("securityContext", {})
    return {
        "name": f"kubetrial-usage-{secrets.token_hex(3)}",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", str(2**31 - 1)],
        "targetContainerName": target["name"],
        "securityContext": {
            **{key: own[key] for key in _INHERITED if key in own},
            "runAsUser": user[0],
            "runAsGroup": user[1],
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
        },
    }


def start(api: Api, pod: Object, container: Object) -> None:
    """Add the ephemeral container to the pod, and wait until it runs."""
    ref, name = Ref.of(pod), container["name"]
    for _ in backoff(api.stop, _START_TIMEOUT, first=0.1, longest=0.3):
        live = api.get(ref)
        if (
            live is None
            or live["metadata"]["uid"] != pod["metadata"]["uid"]
            or pods.is_leaving(live)
        ):
            raise UsageUnavailable(f"{ref} is gone")
        if all(other["name"] != name for other in live["spec"].get("ephemeralContainers", ())):
            _add(api, live, container)
        statuses = dig(live, "status", "ephemeralContainerStatuses", default=())
        state: Object = next((s["state"] for s in statuses if s["name"] == name), {})
        if "running" in state:
            return
        reason = dig(state, "waiting", "reason", default="")
        if "terminated" in state or "Err" in reason or "Image" in reason:
            raise UsageUnavailable(
                f"{container['image']} does not run in {ref}: {reason or 'ended'}"
            )
    raise UsageUnavailable(f"{container['image']} did not start in {ref} in {_START_TIMEOUT} s")


def _add(api: Api, pod: Object, container: Object) -> None:
    ref = Ref.of(pod)
    patch = {
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "spec": {"ephemeralContainers": [*pod["spec"].get("ephemeralContainers", ()), container]},
    }
    try:
        path = f"{api.path(ref)}/ephemeralcontainers"
        api.call("PATCH", path, body=patch, writes_to=ref.namespace)
    except ApiError as error:
        if error.status != 409:  # otherwise the pod has just changed, and we try again
            raise
