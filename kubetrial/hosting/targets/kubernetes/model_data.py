"""The init containers that put a model's data in /opt/ml/model, as SageMaker does."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

from kubetrial.files.hosting import KubernetesOptions
from kubetrial.hosting.targets.kubernetes import nginx
from kubetrial.spec.objects import Object, dig

MODEL_FOLDER = "/opt/ml/model"

_ARCHIVE = "/download/model.tar.gz"
_S3_OVER_HTTPS = re.compile(
    r"https://(?:(?P<bucket>[a-z0-9.-]+)\.)?s3(?:[.-](?:dualstack\.)?[a-z0-9-]+)?"
    r"\.amazonaws\.com(?:\.cn)?/(?P<path>[^?]*)"
)


class ModelData(NamedTuple):
    """Where a container's data is, and in what form."""

    url: str
    form: Literal["archive", "file", "folder"]


def data_of(container: Object) -> ModelData | None:
    if not (source := dig(container, "modelDataSource", "s3DataSource")):
        url = container.get("modelDataUrl")
        return ModelData(url, "archive") if url else None
    if source["s3DataType"] == "S3Prefix":
        return ModelData(source["s3Uri"], "folder")
    return ModelData(source["s3Uri"], "archive" if source["compressionType"] == "Gzip" else "file")


def s3_url(url: str) -> str | None:
    """The s3:// form of an address in S3. One with a query is presigned, and has none."""
    if found := _S3_OVER_HTTPS.fullmatch(url):
        return "s3://" + "/".join(filter(None, (found["bucket"], unquote(found["path"]))))
    return url if url.startswith("s3://") else None


def signed_url(data: ModelData, options: KubernetesOptions) -> str | None:
    """What to give the aws command, which signs its requests, or None if curl is to fetch the data.

    With no credentials named, an https:// address in S3 is taken to be public.
    """
    named = options.download_secret or options.service_account_name
    needs_aws = named or data.form == "folder" or data.url.startswith("s3://")
    return s3_url(data.url) if needs_aws else None


def init_containers(
    index: int, data: ModelData, region: str, options: KubernetesOptions
) -> list[Object]:
    """For the container at `index`. The URL is an argument of a program, and no shell sees it."""
    mounts = [
        {"name": f"download-{index}", "mountPath": "/download"},
        {"name": f"model-{index}", "mountPath": MODEL_FOLDER},
    ]
    secret = options.download_secret
    credentials = [{"name": "credentials", "mountPath": "/credentials"}] if secret else []
    # `env` would win over the Secret, which may well name a region.
    variables = {"HOME": "/download"} | ({} if secret else {"AWS_DEFAULT_REGION": region})
    download = _container(f"download-{index}-data", *_command(data, options), mounts + credentials)
    download["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    download["envFrom"] = [{"secretRef": {"name": secret}}] if secret else []
    tar = ["tar", "-xzof", _ARCHIVE, "-C", MODEL_FOLDER]
    unpack = _container(f"unpack-{index}-data", options.images.unpack, tar, mounts)
    return [download, unpack] if data.form == "archive" else [download]


def _command(data: ModelData, options: KubernetesOptions) -> tuple[str, list[str]]:
    """The image that fetches the data, and its command."""
    name = data.url.partition("?")[0].rpartition("/")[2]
    destination = _ARCHIVE if data.form == "archive" else f"{MODEL_FOLDER}/{name}"
    if url := signed_url(data, options):
        flags = ["--no-progress", *(["--recursive"] if data.form == "folder" else [])]
        return options.images.s3, ["aws", "s3", "cp", *flags, url, destination]
    flags = ["-fsSL", "--globoff", "--proto", "=https", "--retry", "3"]
    return options.images.https, ["curl", *flags, "-o", destination, "--url", data.url]


def _container(name: str, image: str, command: list[str], mounts: list[Object]) -> Object:
    return {
        "name": name,
        "image": image,
        "command": [nginx.literal(word) for word in command],
        "volumeMounts": mounts,
        "resources": {"requests": nginx.SMALL["requests"], "limits": {"memory": "1Gi"}},
    }
