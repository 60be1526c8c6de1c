"""Creates one attempt's disposable copies, and leads its Job to them."""

from collections.abc import Mapping

from kubetrial.kube.cache import ClusterCache
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.cluster.changes.creator import Creator, in_creation_order
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.trials.cluster.copies import build_copies


class TrialCopy:
    """The copies on which one attempt runs. They are journalled, so its teardown removes them."""

    def __init__(
        self,
        attempt: AttemptInputs,
        cache: ClusterCache,
        patcher: Patcher,
        creator: Creator,
        targets: Mapping[Ref, PatchTarget],
    ) -> None:
        self.originals: dict[Ref, Object] = {}

        def original(ref: Ref) -> Object | None:
            if live := cache.api.get(ref):
                self.originals[ref] = patcher.original(live)
            return self.originals.get(ref)

        self._cache = cache
        self._copies = copies = build_copies(
            attempt.trial,
            targets,
            original,
            cache.api.find,
            owner=creator.owner,
            token=attempt.token,
        )
        created = map(creator.create, in_creation_order(copies.objects))
        self._created = {Ref.of(obj): obj for obj in created}
        self.workloads = {ref: self._created[copy] for ref, copy in copies.workloads.items()}
        """Each workload's copy, as it was created."""

    def redirected(self, job: Object) -> Object:
        """The Job, for which the originals' names lead to the copies. Their pods must be up."""
        addresses = {
            service: self._created[copy]["spec"]["clusterIP"]
            for service, copy in self._copies.services.items()
        }
        for ref, subdomain in self._copies.subdomains.items():
            for pod in self._cache.pods_of(self.workloads[ref]):
                ordinal = pod["metadata"]["name"].rpartition("-")[2]
                if address := dig(pod, "status", "podIP"):
                    addresses[ref.named(f"{ref.name}-{ordinal}.{subdomain}")] = address
        return self._copies.redirected(job, addresses)
