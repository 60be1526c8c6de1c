"""Finds and deletes the SageMaker objects that earlier specs made and the present one lacks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.interface import AT_ONCE
from kubetrial.hosting.targets.sagemaker.client import SageMakerClient, SageMakerKind
from kubetrial.hosting.targets.sagemaker.endpoint import SageMakerEndpoint
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.waiting import in_parallel

IMMUTABLE: tuple[SageMakerKind, ...] = ("EndpointConfig", "Model")

RegionAndUrl = tuple[str, str]
"""A region, and the URL of SageMaker's API if it is not the region's own."""


class Leftover(NamedTuple):
    """A SageMaker model, config or endpoint of ours that is no longer desired."""

    client: SageMakerClient
    kind: SageMakerKind
    name: str

    @property
    def ref(self) -> Ref:
        return self.client.ref(self.kind, self.name)


@dataclass(frozen=True)
class Leftovers:
    """Finds and deletes a deployment's unused objects, in every region where it has been."""

    desired: DesiredState
    clients: Mapping[RegionAndUrl, SageMakerClient]
    config_name: str
    report: Callable[[str], None]

    def find(
        self, listed: Mapping[SageMakerKind, dict[str, str]], live: Object | None
    ) -> list[Leftover]:
        """`listed` has the ARNs in the desired place, and `live` is the desired endpoint."""
        return [each for place in self.clients for each in self._in(place, listed, live)]

    def delete(self, leftovers: list[Leftover]) -> None:
        for kind in ("Endpoint", *IMMUTABLE):
            in_parallel(self._delete, [each for each in leftovers if each.kind == kind], AT_ONCE)

    def kept_in(self, place: RegionAndUrl, live: Object | None) -> list[Object]:
        """The old endpoints in that place that clients may still call."""
        kept = []
        for old in self.desired.kept_endpoints:
            if (old.region, old.api_url) == place:
                client, uid = self.clients[place], self.desired.uid
                endpoint = SageMakerEndpoint(client, old.endpoint, uid, self.report)
                if (
                    (found := endpoint.look())
                    and endpoint.is_ours(found)
                    and not _same(found, live)
                ):
                    kept.append(found)
        return kept

    def _in(
        self,
        place: RegionAndUrl,
        listed: Mapping[SageMakerKind, dict[str, str]],
        live: Object | None,
    ) -> Iterator[Leftover]:
        desired, client = self.desired, self.clients[place]
        here = place == (desired.location.region, desired.location.api_url)
        locations = (desired.location, *desired.earlier_locations)
        names = {
            location.endpoint
            for location in locations
            if (location.region, location.api_url) == place
        }
        wanted = set(map(desired.backing_name, desired.models))
        if not desired.deleting:
            wanted.add(self.config_name)
            names -= {desired.location.endpoint} if here else set()
        for kept in self.kept_in(place, live):
            names.discard(kept["EndpointName"])
            wanted |= _used_by(kept, client)
        for name in sorted(names):
            endpoint = SageMakerEndpoint(client, name, desired.uid, self.report)
            if (found := endpoint.look()) and endpoint.is_ours(found) and not _same(found, live):
                yield Leftover(client, "Endpoint", name)
        for kind in IMMUTABLE:
            for name, arn in (listed[kind] if here else client.arns(kind, desired.uid)).items():
                if name not in wanted and client.tags(arn).get(OWNER) == desired.uid:
                    yield Leftover(client, kind, name)

    def _delete(self, leftover: Leftover) -> None:
        client, kind, name = leftover
        if kind == "Endpoint":
            SageMakerEndpoint(client, name, self.desired.uid, self.report).delete()
        else:
            self.report(f"delete {leftover.ref}")
            client.delete(kind, name)


def _used_by(endpoint: Object, client: SageMakerClient) -> set[str]:
    """Its config and models, without which SageMaker could not replace a failed instance."""
    config_name = endpoint["EndpointConfigName"]
    config = client.describe("EndpointConfig", config_name) or {}
    variants = [*config.get("ProductionVariants", ()), *config.get("ShadowProductionVariants", ())]
    return {config_name, *(variant.get("ModelName", "") for variant in variants)}


def _same(endpoint: Object, other: Object | None) -> bool:
    """Two API URLs may lead to one account, and so an earlier one to the desired endpoint."""
    return all(endpoint[field] == dig(other, field) for field in ("EndpointArn", "CreationTime"))
