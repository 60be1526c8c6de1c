"""What setup tasks create, worked out without creating it: for a trial, a plan and `rbac` alike."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from kubetrial.errors import InputError
from kubetrial.files.syntax import TreeError
from kubetrial.files.templates import RenderedSetup, RenderedTrial
from kubetrial.kube.client.helm import HelmValues, documents
from kubetrial.kube.labels import with_metadata
from kubetrial.redaction import opened
from kubetrial.spec import Experiment, SetupTask
from kubetrial.spec.objects import Object, Ref, apply_patch
from kubetrial.trials.cluster.changes.creator import in_creation_order
from kubetrial.trials.cluster.setup import prometheus
from kubetrial.trials.conventions import setup_container

Getter = Callable[[Ref], Object | None]

FAILURE_REASON = "kubetrial.dev/failure-reason"


def has_chart(task: SetupTask) -> bool:
    return bool(task.helm_chart) and not (task.builtin_prometheus or task.image)


def helm_values(get: Getter, trial: RenderedTrial, setup: RenderedSetup) -> HelmValues:
    files: list[str] = []
    for source in setup.task.helm_values_from:
        ref = Ref("v1", "ConfigMap", trial.namespace, source.config_map.name)
        data = _data(get, ref, setup.task)
        if not (keys := sorted(key for key in data if key.endswith("values.yaml"))):
            raise InputError(f"setup task {setup.task.name}: no key of {ref} ends in values.yaml")
        files += (data[key] for key in keys)
    return HelmValues(files, setup.helm_values)


def manifests(
    get: Getter, experiment: Experiment, trial: RenderedTrial, task: SetupTask
) -> list[Object]:
    """What we create ourselves for a task: the built-in Prometheus, or mounted files."""
    labels = trial.labels["trialResource"] | task.labels
    if task.builtin_prometheus:
        cadvisor = prometheus.needs_cadvisor(experiment)
        return prometheus.manifests(trial.target_namespace, labels, cadvisor=cadvisor)
    if task.image:
        return []
    objects: dict[tuple[str, str], Object] = {}
    files = dict(_mounted_files(get, experiment, trial, task))
    for path in sorted(files, key=lambda path: (_is_patch(path), path)):
        for obj in _parse(task, path, files[path]):
            key = (obj["kind"], obj["metadata"]["name"])
            if _is_patch(path) and key not in objects:
                raise InputError(
                    f"setup task {task.name}: {path} patches {' '.join(key)}, which no mounted "
                    "file defines; move the patch to the experiment's `patches`"
                )
            objects[key] = apply_patch(objects[key], "strategic", obj) if _is_patch(path) else obj
    for obj in objects.values():
        obj["metadata"]["namespace"] = trial.target_namespace
    return in_creation_order([with_metadata(obj, "labels", labels) for obj in objects.values()])


def setup_job(experiment: Experiment, trial: RenderedTrial, mode: str) -> Object | None:
    """The Job that runs the tasks with an image, side by side, in mode `create` or `delete`.

    The one for `delete` is suspended. It is created along with the other and waits in the cluster,
    so that anyone can run it should we die.
    """
    spec, creating = experiment.trial, mode == "create"
    tasks = [
        t
        for t in spec.setup_tasks
        if t.image and not (t.skip_create if creating else t.skip_delete)
    ]
    if not tasks:
        return None
    labels = trial.labels["trialSetup"] | {k: v for task in tasks for k, v in task.labels.items()}
    pod = {
        "restartPolicy": "Never",
        "serviceAccountName": spec.setup_service_account_name or "default",
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 1000,
            "runAsGroup": 1000,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [_container(trial, task, mode) for task in tasks],
        "volumes": list(spec.setup_volumes),
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": f"{trial.name}-{mode}",
            "namespace": trial.namespace,
            "labels": labels,
        },
        "spec": {
            "suspend": not creating,
            "backoffLimit": 0,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def _container(trial: RenderedTrial, task: SetupTask, mode: str) -> Object:
    container = setup_container(trial, task, mode)
    # The reason is not known yet, and annotations are all that a suspended Job lets us change.
    reason = {"fieldRef": {"fieldPath": f"metadata.annotations['{FAILURE_REASON}']"}}
    return container | {
        "image": task.image,
        "env": [{"name": "FAILURE_REASON", "valueFrom": reason}, *container["env"]],
        "volumeMounts": list(task.volume_mounts),
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def _mounted_files(
    get: Getter, experiment: Experiment, trial: RenderedTrial, task: SetupTask
) -> Iterator[tuple[PurePosixPath, str]]:
    volumes = {volume["name"]: volume for volume in experiment.trial.setup_volumes}
    for mount in task.volume_mounts:
        volume = volumes[mount["name"]]
        source = volume.get("configMap") or volume["secret"]
        kind = "ConfigMap" if "configMap" in volume else "Secret"
        name = source.get("name") or source["secretName"]
        data = _data(get, Ref("v1", kind, trial.namespace, name), task)
        paths = {item["key"]: item["path"] for item in source.get("items", ())}
        for key, relative in (paths or {key: key for key in data}).items():
            if key in data and mount.get("subPath") in (None, relative):
                path = PurePosixPath(mount["mountPath"], "" if "subPath" in mount else relative)
                if path.suffix in (".yaml", ".yml", ".json"):
                    yield path, data[key]


def _data(get: Getter, ref: Ref, task: SetupTask) -> dict[str, str]:
    if (obj := get(ref)) is None:
        raise InputError(f"setup task {task.name} needs {ref}; create it, or add it to the file")
    return opened(obj) if ref.kind == "Secret" else obj.get("data") or {}


def _parse(task: SetupTask, path: PurePosixPath, text: str) -> list[Object]:
    try:
        found = [obj for obj in documents(text) if obj["kind"] != "Kustomization"]
        for obj in found:
            Ref.of(obj)
    except (TreeError, KeyError, TypeError) as error:
        line = f":{error.line}" if isinstance(error, TreeError) and error.line else ""
        raise InputError(
            f"setup task {task.name}: {path}{line} is not a "
            "manifest; each document needs valid YAML with apiVersion, kind and metadata.name"
        ) from error
    return found


def _is_patch(path: PurePosixPath) -> bool:
    return path.parent.name == "patches" or path.stem.endswith("_patch")
