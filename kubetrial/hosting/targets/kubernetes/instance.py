"""The pod that stands for one SageMaker instance, keeping SageMaker's contract with containers."""

from math import ceil

from kubetrial.hosting.desired import containers_of, slug
from kubetrial.hosting.targets.kubernetes import nginx
from kubetrial.hosting.targets.kubernetes.instances import instance_types, shared_among
from kubetrial.objects import Object
from kubetrial.reader.hosting import KubernetesOptions

_GRACE_SECONDS = 30
_FIRST_STAGE_PORT = 9000
_PORTS_A_STAGE = 100
_ARCHIVE = "/download/model.tar.gz"
_MODEL = "/opt/ml/model"


def pod_spec(model: Object, instance_type: str, options: KubernetesOptions) -> Object:
    stages = containers_of(model)
    shares = shared_among(instance_types(options)[instance_type], len(stages))
    chained = len(stages) > 1
    ports = [_FIRST_STAGE_PORT + _PORTS_A_STAGE * i for i in range(len(stages))]
    containers = [
        _server(index, stage, ports[index] if chained else nginx.PORT, options)
        | {"resources": shares[index]}
        for index, stage in enumerate(stages)
    ]
    starters, volumes = [], []
    for index, stage in enumerate(stages):
        if url := stage.get("modelDataUrl"):
            starters += [_download(index, url, options), _unpack(index, options)]
            volumes += [{"name": f"{use}-{index}", "emptyDir": {}} for use in ("download", "model")]
    if starters and options.download_secret:
        volumes.append({"name": "credentials", "secret": {"secretName": options.download_secret}})
    account = {"serviceAccountName": options.service_account_name}
    return pod(containers + ([nginx.chain(options.images.proxy, ports)] if chained else [])) | {
        "initContainers": starters,
        "volumes": volumes,
        **(account if options.service_account_name else {}),
    }


def pod(containers: list[Object]) -> Object:
    return {
        "containers": containers,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": _GRACE_SECONDS + nginx.DRAIN_SECONDS,
    }


def _server(index: int, stage: Object, port: int, options: KubernetesOptions) -> Object:
    variables = {each["name"]: each.get("value", "") for each in stage.get("environment", ())}
    if port != nginx.PORT:
        variables["SAGEMAKER_BIND_TO_PORT"] = str(port)
        variables["SAGEMAKER_SAFE_PORT_RANGE"] = f"{port + 1}-{port + _PORTS_A_STAGE - 1}"
    ping = {"httpGet": {"path": "/ping", "port": port}, "timeoutSeconds": 2}
    mount = {"name": f"model-{index}", "mountPath": _MODEL, "readOnly": True}
    return {
        "name": slug(stage["containerHostname"], str(index)),
        "image": stage["image"],
        "command": [],
        "args": ["serve"],
        "env": [{"name": name, "value": nginx.literal(text)} for name, text in variables.items()],
        "volumeMounts": [mount] if "modelDataUrl" in stage else [],
        # The rollout gives up first, and so can say that the pings were what failed.
        "startupProbe": ping
        | {"periodSeconds": 1, "failureThreshold": ceil(options.startup_timeout) + 5},
        "readinessProbe": ping | {"periodSeconds": 5},
        "lifecycle": {"preStop": {"sleep": {"seconds": nginx.DRAIN_SECONDS}}},
    }


def _download(index: int, url: str, options: KubernetesOptions) -> Object:
    """The URL is one argument of a program, and no shell ever sees it."""
    url, secret = nginx.literal(url), options.download_secret
    if url.startswith("s3://"):
        image, command = options.images.s3, ["aws", "s3", "cp", "--no-progress", url, _ARCHIVE]
    else:
        flags = ["-fsSL", "--globoff", "--proto", "=https", "--retry", "3"]
        image, command = options.images.https, ["curl", *flags, "-o", _ARCHIVE, "--url", url]
    mounts = [{"name": f"download-{index}", "mountPath": "/download"}]
    mounts += [{"name": "credentials", "mountPath": "/credentials"}] if secret else []
    return _starter(f"download-{index}-data", image, command, mounts) | {
        "envFrom": [{"secretRef": {"name": secret}}] if secret else []
    }


def _unpack(index: int, options: KubernetesOptions) -> Object:
    mounts = [
        {"name": f"download-{index}", "mountPath": "/download"},
        {"name": f"model-{index}", "mountPath": _MODEL},
    ]
    command = ["tar", "-xzof", _ARCHIVE, "-C", _MODEL]
    return _starter(f"unpack-{index}-data", options.images.unpack, command, mounts)


def _starter(name: str, image: str, command: list[str], mounts: list[Object]) -> Object:
    resources = {"requests": nginx.SMALL["requests"], "limits": {"memory": "1Gi"}}
    return {
        "name": name,
        "image": image,
        "command": command,
        "volumeMounts": mounts,
        "resources": resources,
    }
