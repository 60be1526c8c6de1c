"""Which cluster, as whom, and in which namespace: chosen by the same rules as kubectl's."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes.config.kube_config import KubeConfigMerger

from kubetrial.environment import setting
from kubetrial.errors import InputError

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class NoKubeconfig(InputError):
    """No cluster is configured at all."""


@dataclass(frozen=True)
class Kubeconfig:
    """Names one context of the user's kubeconfig files. It holds no credentials."""

    paths: str
    """The files, as in `KUBECONFIG`. Empty when using the service account of our own pod."""
    context: str
    server: str
    namespace: str

    @classmethod
    def load(cls, context: str | None = None, paths: str | None = None) -> "Kubeconfig":
        """Read the files, without contacting the cluster or running a credential plugin."""
        paths = paths or setting("KUBECONFIG") or "~/.kube/config"
        try:
            merger = merged_files(paths)
            if merger.config is not None:
                return cls._from_files(merger, paths, context)
        except InputError:
            raise
        except Exception as error:  # the library lets through whatever a malformed file causes
            raise InputError(
                f"{paths} is not a usable kubeconfig ({type(error).__name__}); "
                "check it with `kubectl config view`"
            ) from error
        if context is None and _OWN_NAMESPACE.exists():
            host, port = (os.environ.get(f"KUBERNETES_SERVICE_{x}") for x in ("HOST", "PORT"))
            return cls("", "in-cluster", f"https://{host}:{port}", _OWN_NAMESPACE.read_text())
        raise NoKubeconfig(
            f"no kubeconfig at {paths}; set KUBECONFIG, or use --local to run with no cluster"
        )

    @classmethod
    def _from_files(cls, merger: Any, paths: str, name: str | None) -> "Kubeconfig":
        # The library lets the last file choose the current context, and kubectl the first.
        current = (file.get("current-context") for file in merger.config_files.values())
        name = name or next(filter(None, current), None)
        contexts = {entry["name"]: entry["context"] for entry in merger.config.value["contexts"]}
        if name is None or name not in contexts:
            problem = f"no context named {name}" if name else "no current context"
            choices = ", ".join(contexts) or "it has none"
            raise InputError(f"{paths} has {problem}; choose one with --context ({choices})")
        context = contexts[name]
        cluster = merger.config["clusters"].get_with_name(context["cluster"])["cluster"]
        return cls(
            paths, name, cluster["server"].rstrip("/"), context.safe_get("namespace") or "default"
        )

    @property
    def in_cluster(self) -> bool:
        return not self.paths

    def __str__(self) -> str:
        return f"context {self.context} ({self.server})"


def merged_files(paths: str) -> Any:
    """The library's merger of these files. As kubectl does, it skips the missing and the empty."""
    files = (Path(path).expanduser() for path in paths.split(os.pathsep) if path)
    filled = (file for file in files if file.exists() and yaml.safe_load(file.read_bytes()))
    return KubeConfigMerger(os.pathsep.join(map(str, filled)))
