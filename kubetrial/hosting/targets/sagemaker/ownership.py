"""Keeps a deployment in the AWS account that it is in, and finds endpoints that may be its own."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress

from kubetrial.errors import InputError
from kubetrial.hosting.desired import DesiredState, slug
from kubetrial.hosting.targets.sagemaker.client import SageMakerClient
from kubetrial.hosting.targets.sagemaker.leftovers import RegionAndUrl
from kubetrial.hosting.targets.sagemaker.service import AccessDenied
from kubetrial.spec.objects import Object, dig

log = logging.getLogger(__name__)


def refuse_other_account(
    desired: DesiredState, clients: Mapping[RegionAndUrl, SageMakerClient], records: list[Object]
) -> None:
    """In another account a pass would find nothing, and make it all again or call it destroyed.

    Where the store does not know the account, the ARNs in the Model resources do.
    """
    known = {(t.region, t.api_url): t.account for t in desired.earlier_locations if t.account}
    for record in () if known else records:
        if found := re.match(r"(?:[^:]*:){4}(\d+):", dig(record, "status", "modelArn", default="")):
            spec = record.get("spec", {})
            known[spec.get("region", ""), spec.get("sageMakerEndpoint", "")] = found[1]
    for place, account in known.items():
        client = clients.get(place) or clients[desired.location.region, desired.location.api_url]
        log.debug("%s is in account %s, and we are in %s", place[0], account, client.account)
        if client.account != account:
            raise InputError(
                f"{desired.deployment.name} is in AWS account {account}, but these credentials "
                f"are for {client.account}; use that account's, with AWS_PROFILE or a block"
            )


def namesakes(desired: DesiredState, client: SageMakerClient) -> str:
    """A hint at endpoints that kubetrial or AWS's operator named after a deployment of this name.

    They may be another namespace's, or orphans of one that was rebuilt, so the user must choose.
    """
    stem = slug(desired.deployment.name, desired.uid).rpartition("-")[0]
    found: list[str] = []
    with suppress(AccessDenied):
        pattern = rf"{stem}-([0-9a-f]{{12}}|[0-9a-f]{{32}})"
        found = [name for name in client.arns("Endpoint", stem) if re.fullmatch(pattern, name)]
    if not found:
        return ""
    return (
        f"{client.region} already has {', '.join(found[:5])}; if that is this deployment's, "
        f"set `endpointName: {found[0]}` and apply with --adopt"
    )
