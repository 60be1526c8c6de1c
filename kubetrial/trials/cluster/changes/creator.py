"""Creating objects of our own: journalled first, and labelled so that they can be told apart."""

from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER, is_owned, with_metadata
from kubetrial.kube.node_autoscalers import undisrupted
from kubetrial.kube.status import settings, workloads
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.store import Journal, JournalEntry

_FIRST = ("Namespace", "CustomResourceDefinition", "ServiceAccount", "Secret", "ConfigMap")
_EXPIRES = "expires"


def expires(entry: JournalEntry) -> bool:
    """Whether the entry is for an object that goes by itself, with its run's anchor."""
    return bool(entry.data.get(_EXPIRES))


def in_creation_order(objects: list[Object]) -> list[Object]:
    """What others depend on comes first, and otherwise the order is kept."""
    order = (*_FIRST, "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding")
    return sorted(objects, key=lambda o: order.index(o["kind"]) if o["kind"] in order else 99)


def placed(api: Api, obj: Object, namespace: str) -> Object:
    """A copy in that namespace, unless it names its own or its kind has none."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
    if api.resource(Ref.of(obj)).namespaced:
        metadata["namespace"] = obj["metadata"].get("namespace") or namespace
    return obj | {"metadata": metadata}


def refuse_cluster_roles(refs: list[Ref]) -> None:
    wide = [str(ref) for ref in refs if ref.kind in ("ClusterRole", "ClusterRoleBinding")]
    if wide:
        raise InputError(
            f"this would create {', '.join(dict.fromkeys(wide))}, with rights over the whole "
            "cluster; pass --allow-cluster-roles to agree"
        )


@dataclass(frozen=True)
class Creator:
    """Creates objects in an experiment's name, recording each in the journal first."""

    api: Api
    journal: Journal
    owner: str
    trial: int | None = None
    """The trial at whose end these objects go, or None if they last for the run."""
    anchor: Callable[[str], Object] | None = None
    """If the objects are to expire, this gives the reference to their owner in a namespace."""

    def create(
        self, obj: Object, *, kept: bool = False, entry: JournalEntry | None = None
    ) -> Object:
        """Create the object, or return ours if an earlier request got through."""
        ref = Ref.of(obj)
        self.journal.record(entry or self.entry(ref, kept=kept))
        obj = with_metadata(obj, "labels", {OWNER: self.owner})
        if self.anchor and ref.namespace:
            obj["metadata"]["ownerReferences"] = [self.anchor(ref.namespace)]
        if self.trial is not None and not kept:
            obj = undisrupted(obj)
        if ref.kind == "Job":  # its pods must be found even if someone deletes it
            template = with_metadata(obj["spec"]["template"], "labels", {OWNER: self.owner})
            obj["spec"] = obj["spec"] | {"template": template}
        if dig(obj, "spec", "volumeClaimTemplates"):  # teardown tells its claims by their age
            self.api.await_next_second()
        try:
            created = self.api.create(obj)
        except ApiError as error:
            if error.status != 409 or (existing := self.api.get(ref)) is None:
                raise
        else:
            if self.trial is not None and workloads.is_workload(ref):
                settings.raise_if_altered(obj, created)
            return created
        if not is_owned(existing, self.owner):
            raise InputError(f"{ref} already exists and is not ours; remove it or use another name")
        return existing

    def entry(self, ref: Ref, *, kept: bool = False) -> JournalEntry:
        data = {_EXPIRES: True} if self.anchor else {}
        return JournalEntry(
            kind="object", ref=ref, owner=self.owner, trial=self.trial, kept=kept, data=data
        )
