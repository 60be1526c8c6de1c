"""Applies saved blocks to a run, both ours and those of Prefect's own integrations.

The integrations' blocks are read as plain documents, so their packages need not be installed.
"""

import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prefect import get_client
from prefect.blocks.system import Secret
from prefect.exceptions import ObjectNotFound
from pydantic import SecretStr, ValidationError

from kubetrial.blocks.connections import (
    Aws,
    Cluster,
    Connection,
    Datadog,
    NewRelic,
    Scheduler,
    Store,
)
from kubetrial.environment import overridden, override
from kubetrial.errors import InputError
from kubetrial.prefect_internals import call_sync
from kubetrial.redaction import remember
from kubetrial.spec.objects import Object, dig

_CONNECTIONS = (Cluster, Store, Datadog, NewRelic, Aws)
_IN_USE = "connections"
_PAGE = 200  # the most that Prefect's API returns at once


def _from_cluster_config(data: Object) -> Connection:
    return Cluster(kubeconfig=SecretStr(json.dumps(data["config"])), context=data["context_name"])


def _from_kubernetes_credentials(data: Object) -> Connection | None:
    """Without a config, that block means the host's own kubeconfig or service account."""
    return _from_cluster_config(data["cluster_config"]) if data.get("cluster_config") else None


def _from_aws_credentials(data: Object) -> Connection:
    return Aws(
        access_key_id=data.get("aws_access_key_id"),
        secret_access_key=data.get("aws_secret_access_key"),
        session_token=data.get("aws_session_token"),
        profile=data.get("profile_name"),
        endpoint_url=dig(data, "aws_client_parameters", "endpoint_url"),
        assume_role_arn=data.get("assume_role_arn"),
        assume_role_kwargs=data.get("assume_role_kwargs") or {},
    )


_READERS: dict[str, Callable[[Object], Connection | None]] = {
    **{kind.get_block_type_slug(): kind.model_validate for kind in _CONNECTIONS},
    "kubernetes-cluster-config": _from_cluster_config,
    "kubernetes-credentials": _from_kubernetes_credentials,
    "aws-credentials": _from_aws_credentials,
}


@contextmanager
def using(blocks: Sequence[str] | None) -> Iterator[None]:
    """Within this, the blocks named as `TYPE/NAME` take the place of the environment."""
    with TemporaryDirectory(prefix="kubetrial-") as folder:
        settings: dict[str, str] = {}
        for block in blocks or ():
            more = _settings_of(block, Path(folder))
            if settings.keys() & more.keys():
                raise InputError(f"block {block} is the second of its kind; give only one")
            settings |= more
        if blocks:
            settings[_IN_USE] = shlex.join(f"--connection={block}" for block in blocks)
        with overridden(settings):
            yield


def with_connections(command: str) -> str:
    """A command for the user to copy, which uses the same blocks as the run that prints it."""
    return f"{command} {override(_IN_USE) or ''}".rstrip()


def read_scheduler(name: str) -> str:
    """The text of a scheduler block, named as `NAME` or `kubetrial-scheduler/NAME`."""
    slug = Scheduler.get_block_type_slug()
    return str(_document(slug, name.removeprefix(f"{slug}/"))["configuration"])


def register_types() -> None:
    """Have our block types appear in the UI's catalogue."""
    kinds: tuple[Any, ...] = (*_CONNECTIONS, Scheduler)
    for kind in kinds:
        call_sync(kind.register_type_and_schema)


def saved_connections() -> list[str]:
    return [block for block in _saved() if block.partition("/")[0] in _READERS]


def _saved() -> Iterator[str]:
    with get_client(sync_client=True) as client:
        offset = 0
        while page := client.read_block_documents(None, offset, _PAGE, include_secrets=False):
            yield from (f"{d.block_type.slug}/{d.name}" for d in page if d.block_type and d.name)
            offset += len(page)


def _settings_of(block: str, folder: Path) -> dict[str, str]:
    slug, _, name = block.partition("/")
    if slug not in _READERS or not name:
        raise InputError(
            f"“{block}” is not a block that a run can use; "
            f"write TYPE/NAME, where TYPE is one of {', '.join(_READERS)}"
        )
    document = _document(slug, name)
    try:
        connection = _READERS[slug](document)
        return connection.settings(folder) if connection else {}
    except ValidationError as error:  # whose message would quote the values
        fields = ", ".join(str(problem["loc"][0]) for problem in error.errors())
        raise InputError(f"block {block} has no usable {fields}; edit it in the UI") from None
    except InputError as error:
        raise InputError(f"cannot use block {block}: {error}") from None


def _document(slug: str, name: str) -> Object:
    try:
        with get_client(sync_client=True) as client:
            return client.read_block_document_by_name(name, slug).data
    except ObjectNotFound:
        others = ", ".join(block for block in _saved() if block.startswith(f"{slug}/"))
        fix = f"it has {others}" if others else "create it in the UI, under Blocks"
        raise InputError(f"Prefect has no block {slug}/{name}; {fix}") from None


def read_secret(name: str) -> str:
    try:
        block = call_sync(Secret.load, name)
    except ValueError as error:
        raise InputError(
            f"Prefect has no Secret block {name}; create it in the UI, or with "
            f"Secret(value=...).save({name!r})"
        ) from error
    return remember(str(block.get()))
