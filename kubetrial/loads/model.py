"""What every load tool provides, and the pod that it runs in."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files

from kubetrial.loads.metrics import DraftMetric
from kubetrial.spec.objects import Object

MOUNT = "/load"
SECONDS_WITH_HPA = 120
"""A load's usual length under an HPA, which looks every 15 s at figures up to a minute old."""
_WARM_UP_SECONDS = 10
_SECRET = re.compile(r"secret:([a-z0-9.-]+)/([\w.-]+)")


@dataclass(frozen=True)
class Load:
    """A Job that sends load, and prints each thing that it measured as `NAME=VALUE`."""

    description: str
    """What it sends, to follow the word "under"."""
    job: Object
    """The Job's `metadata` and `spec`."""
    metrics: tuple[DraftMetric, ...]
    """What it measures, with the bounds that a trial must keep."""
    seconds: int | None = None
    """How long it runs, if that is known."""
    documents: tuple[Object, ...] = ()
    """Objects that the Job needs."""
    warnings: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The user's files that go into the cluster with it."""


@dataclass(frozen=True)
class LoadPod:
    """A load tool's container with its files. It passes the `restricted` Pod Security level."""

    image: str
    command: list[str]
    files: Mapping[str, bytes]
    """By their paths under `MOUNT`."""
    directory: str = "."
    variables: Mapping[str, str] = field(default_factory=dict)

    def config_map(self, workload: str) -> Object:
        """Its name follows from its content, so that no run can find an older script under it."""
        digest = hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()[:8]
        name = f"kubetrial-{workload[:40].rstrip('.-')}-load-{digest}"
        obj: Object = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        for path, key in self._keys().items():
            content = self.files[path]
            if content.isascii() and b"\0" not in content:
                obj.setdefault("data", {})[key] = content.decode()
            else:
                obj.setdefault("binaryData", {})[key] = base64.b64encode(content).decode()
        return obj

    def job(self, config_map: Object) -> Object:
        container = {
            "name": "load",
            "image": self.image,
            "command": self.command,
            "workingDir": f"{MOUNT}/{self.directory}".removesuffix("/."),
            "env": environment(self.variables),
            "resources": {
                "requests": {"cpu": "100m", "memory": "128Mi"},
                "limits": {"cpu": "2000m", "memory": "1024Mi"},
            },
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [
                {"name": "load", "mountPath": MOUNT},
                {"name": "tmp", "mountPath": "/tmp"},
            ],
        }
        items = [{"key": key, "path": path} for path, key in self._keys().items()]
        spec = {
            "automountServiceAccountToken": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65534,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [
                {
                    "name": "load",
                    "configMap": {"name": config_map["metadata"]["name"], "items": items},
                },
                {"name": "tmp", "emptyDir": {}},
            ],
        }
        return {"spec": {"template": {"spec": spec}}}

    def _keys(self) -> dict[str, str]:
        """A ConfigMap's keys cannot hold a path."""
        return {
            path: f"{index}-{re.sub(r'[^A-Za-z0-9.-]', '_', path)[-60:]}"
            for index, path in enumerate(sorted(self.files))
        }


def asset(name: str) -> bytes:
    return files(__package__).joinpath("assets", name).read_bytes()


def literal(text: str) -> str:
    """Text for a container's `command` or `env`, in which Kubernetes would expand `$(NAME)`."""
    return re.sub(r"\$(?=[($])", "$$", text)


def environment(variables: Mapping[str, str]) -> list[Object]:
    """A container's `env`. Kubernetes fills in each `secret:NAME/KEY`, so we never see it."""
    return [entry for name, value in variables.items() for entry in _entries(name, value)]


def _entries(name: str, value: str) -> Iterator[Object]:
    text = literal(value)
    for index, found in enumerate(_SECRET.finditer(value)):
        holder, source = f"{name}_SECRET_{index}", {"name": found[1], "key": found[2]}
        yield {"name": holder, "valueFrom": {"secretKeyRef": source}}
        text = text.replace(found[0], f"$({holder})", 1)
    yield {"name": name, "value": text}


def warm_up_seconds(variables: Mapping[str, str], load_seconds: int) -> int:
    """For how long a load runs before it counts. `variables` are those that the user gave."""
    given = variables.get("WARM_UP_SECONDS", "")
    return int(given) if given.isdecimal() else min(load_seconds, _WARM_UP_SECONDS)
