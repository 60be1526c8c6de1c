"""The pod that replaces one SageMaker instance. It keeps SageMaker's contract with containers."""

from math import ceil

from kubetrial.files.hosting import KubernetesOptions, Variant
from kubetrial.hosting.desired import containers_of, slug
from kubetrial.hosting.targets.kubernetes import model_data, nginx
from kubetrial.hosting.targets.kubernetes.instances import cores_or_gpus, resources_of, shared_among
from kubetrial.hosting.targets.kubernetes.security import SecurityContexts
from kubetrial.spec.objects import Object

_GRACE_SECONDS = 30
_FIRST_STAGE_PORT = 9000
_PORTS_A_STAGE = 100


def pod_spec(
    model: Object, variant: Variant, options: KubernetesOptions, security: SecurityContexts
) -> Object:
    """`model` is one of `DesiredState.definitions`."""
    stages, region = containers_of(model), model["region"]
    shares = shared_among(resources_of(variant, options), len(stages))
    chained = len(stages) > 1
    ports = [_FIRST_STAGE_PORT + _PORTS_A_STAGE * i for i in range(len(stages))]
    size = variant.api_fields.get("volumeSizeInGB")
    servers, starters, volumes = [], [], []
    for index, (stage, share) in enumerate(zip(stages, shares, strict=True)):
        port = ports[index] if chained else nginx.PORT
        server = _server(index, stage, port, startup_timeout(variant, options))
        server |= {"env": _environment(stage, port, region, share), "resources": share}
        servers.append(server | {"securityContext": security.models})
        if data := model_data.data_of(stage):
            starters += model_data.init_containers(index, data, region, options)
            volumes += [
                {"name": f"download-{index}", "emptyDir": {}},
                {"name": f"model-{index}", "emptyDir": {"sizeLimit": f"{size}Gi"} if size else {}},
            ]
    if starters and options.download_secret:
        volumes.append({"name": "credentials", "secret": {"secretName": options.download_secret}})
    ours, account = {"securityContext": security.ours}, options.service_account_name
    chain = [nginx.chain(options.images.proxy, ports) | ours] if chained else []
    return pod(servers + chain) | {
        "initContainers": [starter | ours for starter in starters],
        "volumes": volumes,
        **({"serviceAccountName": account} if account else {}),
    }


def pod(containers: list[Object]) -> Object:
    return {
        "containers": containers,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": _GRACE_SECONDS + nginx.DRAIN_SECONDS,
    }


def startup_timeout(variant: Variant, options: KubernetesOptions) -> float:
    given = variant.api_fields.get("containerStartupHealthCheckTimeoutInSeconds")
    return float(given or options.startup_timeout)


def rollout_timeout(variant: Variant, options: KubernetesOptions) -> float:
    download = int(variant.api_fields.get("modelDataDownloadTimeoutInSeconds", 0))
    return download + startup_timeout(variant, options)


def _server(index: int, stage: Object, port: int, timeout: float) -> Object:
    ping = {"httpGet": {"path": "/ping", "port": port}, "timeoutSeconds": 2}
    mount = {"name": f"model-{index}", "mountPath": model_data.MODEL_FOLDER, "readOnly": True}
    return {
        "name": slug(stage["containerHostname"], str(index)),
        "image": stage["image"],
        "command": [],
        "args": ["serve"],
        "volumeMounts": [mount] if model_data.data_of(stage) else [],
        # Just longer than the rollout waits, which can then say that the pings were what failed.
        "startupProbe": ping | {"periodSeconds": 1, "failureThreshold": ceil(timeout) + 5},
        "readinessProbe": ping | {"periodSeconds": 5},
        # Twice the minute that an invocation may take, so that a busy server is not restarted.
        "livenessProbe": ping | {"periodSeconds": 10, "failureThreshold": 12},
        "lifecycle": {"preStop": {"sleep": {"seconds": nginx.DRAIN_SECONDS}}},
    }


def _environment(stage: Object, port: int, region: str, resources: Object) -> list[Object]:
    """AWS's images look for their region, and would start a worker for each core of the node."""
    variables = {"AWS_REGION": region, "AWS_DEFAULT_REGION": region}
    if workers := cores_or_gpus(resources):
        variables["SAGEMAKER_MODEL_SERVER_WORKERS"] = str(workers)
    variables |= {each["name"]: each.get("value", "") for each in stage.get("environment", ())}
    if port != nginx.PORT:
        variables["SAGEMAKER_BIND_TO_PORT"] = str(port)
        variables["SAGEMAKER_SAFE_PORT_RANGE"] = f"{port + 1}-{port + _PORTS_A_STAGE - 1}"
    return [{"name": name, "value": nginx.literal(text)} for name, text in variables.items()]
