"""Where an experiment's trials go, and what must exist there first. Nothing here writes."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.kube.labels import is_owned
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, Ref, dig, labels_of, parse_quantity
from kubetrial.trials.backend import WorkerInfo
from kubetrial.trials.cluster.changes.creator import in_creation_order, placed
from kubetrial.trials.cluster.namespaces.lease_manager import is_active, namespace_ref
from kubetrial.trials.conventions import can_share_namespace, sample_trial

_RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class TrialNamespace:
    """A namespace that could take a trial, with what a trial there would need."""

    sample: RenderedTrial
    """A trial as it would look here."""
    documents: list[Object]
    """What to create where missing, namespaces first."""
    shared: frozenset[Ref]
    """What a trial here must have to itself: namespaces, and cluster-wide objects."""
    generated: bool
    is_shareable: bool = False
    """Whether trials here only open sandboxes, so that other experiments may run beside them."""

    @property
    def namespace(self) -> str:
        return self.sample.namespace

    @property
    def namespaces(self) -> list[str]:
        """Every namespace that a trial here writes to, its own first."""
        return sorted(
            (ref.name for ref in self.shared if ref.kind == "Namespace"),
            key=lambda name: (name != self.namespace, name),
        )


@dataclass(frozen=True)
class NamespaceSelection:
    """Finds the namespaces in which an experiment's trials may run."""

    api: Api
    experiment: Experiment
    home: str
    """The experiment's own namespace."""
    owner: str

    def candidates(self) -> Iterator[TrialNamespace]:
        """Every namespace that could take a trial, best first. With a template, they never end."""
        spec = self.experiment.spec
        first = spec.trial_template.metadata.namespace
        names = [first] if first else []
        if spec.namespace_selector:
            names += self._selected()
        elif not (first or spec.namespace_template):
            names.append(self.home)
        for name in dict.fromkeys(names):
            if name in self._declared() or is_active(self.api, name):
                yield self.place(name, [])
        for name in self._generated():
            if name not in names:
                yield self.place(name, self._from_template(name))

    def every_place(self) -> Iterator[TrialNamespace]:
        """All that exist, and as many generated ones as `replicas` then still needs."""
        for count, place in enumerate(apart(self.candidates(), sys.maxsize)):
            if place.generated and count >= max(self.experiment.at_once, 1):
                return
            yield place

    def why_none(self) -> str:
        """What to tell the user if there is no candidate."""
        experiment, kubeconfig = self.experiment, self.api.transport.kubeconfig
        if experiment.spec.namespace_selector:
            return f"no namespace in {kubeconfig} matches namespaceSelector; label one"
        namespace = experiment.spec.trial_template.metadata.namespace or self.home
        return f"there is no namespace {namespace} in {kubeconfig}; create it, or use -n"

    def _declared(self) -> dict[str, Object]:
        found = (obj for obj in self.experiment.resources if obj["kind"] == "Namespace")
        return {obj["metadata"]["name"]: obj for obj in found}

    def _selected(self) -> list[str]:
        selector = self.experiment.spec.namespace_selector
        live = {obj["metadata"]["name"]: obj for obj in self.api.find(namespace_ref(""))}
        return sorted(
            name
            for name, obj in (self._declared() | live).items()
            if selector and selector.matches(labels_of(obj)) and not self._is_generated(obj)
        )

    def _is_generated(self, namespace: Object) -> bool:
        return (
            is_owned(namespace, self.owner)
            and namespace["metadata"]["name"] not in self._declared()
        )

    def _generated(self) -> Iterator[str]:
        """Names that follow from the experiment, so that a resumed run finds its own again."""
        if template := self.experiment.spec.namespace_template:
            metadata = template.metadata
            prefix = metadata.generate_name or f"{metadata.name or self.experiment.name}-"
            numbered = (
                f"{prefix[:52].replace('.', '-')}{self.owner[-4:]}-{n}" for n in range(1, 1000)
            )
            for name in itertools.chain([metadata.name] if metadata.name else [], numbered):
                live = self.api.get(namespace_ref(name))
                ours = (
                    live and is_owned(live, self.owner) and dig(live, "status", "phase") == "Active"
                )
                if live is None or ours:
                    yield name

    def _from_template(self, name: str) -> list[Object]:
        spec, template = self.experiment.trial, self.experiment.spec.namespace_template
        assert template
        labels = template.metadata.labels
        metadata = {"name": name, "labels": labels, "annotations": template.metadata.annotations}
        made = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "spec": template.spec}
        ]
        account = spec.setup_service_account_name or "default"

        def rbac(kind: str, title: str, **fields: object) -> Object:
            return {
                "apiVersion": f"{_RBAC}/v1",
                "kind": kind,
                "metadata": {"name": title},
                **fields,
            }

        def binding(title: str, kind: str, role: str) -> Object:
            subjects = [{"kind": "ServiceAccount", "name": account, "namespace": name}]
            role_ref = {"apiGroup": _RBAC, "kind": kind, "name": role}
            return rbac("RoleBinding", title, roleRef=role_ref, subjects=subjects)

        if account != "default":
            made.append(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}
            )
        if spec.setup_default_rules:
            made.append(rbac("Role", "kubetrial-setup", rules=list(spec.setup_default_rules)))
            made.append(binding("kubetrial-setup", "Role", "kubetrial-setup"))
        if role := spec.setup_default_cluster_role:
            made.append(binding("kubetrial-setup-cluster-role", "ClusterRole", role))
        return made

    def place(self, namespace: str, made: list[Object]) -> TrialNamespace:
        experiment = self.experiment
        sample = sample_trial(experiment, namespace)
        targets = [self._resolve(patch.target) for patch in sample.patches if not patch.for_job]
        shared = {namespace_ref(namespace), namespace_ref(sample.target_namespace)}
        shared |= {namespace_ref(ref.namespace) if ref.namespace else ref for ref in targets}
        documents = [self._placed(obj, namespace) for obj in made]
        documents += [self._placed(obj, sample.target_namespace) for obj in experiment.resources]
        if namespace != sample.target_namespace:  # for the Job to mount or to run as
            usable = ("ConfigMap", "Secret", "ServiceAccount")
            loose = (obj for obj in experiment.resources if not obj["metadata"].get("namespace"))
            documents += [self._placed(obj, namespace) for obj in loose if obj["kind"] in usable]
        is_shareable = experiment.trial.run_on == "copy" and can_share_namespace(experiment)
        documents = in_creation_order(documents)
        return TrialNamespace(sample, documents, frozenset(shared), bool(made), is_shareable)

    def _resolve(self, ref: Ref) -> Ref:
        with suppress(UnknownKind):  # a document or a chart may yet define it
            return self.api.resolve(ref)
        return ref

    def _placed(self, obj: Object, namespace: str) -> Object:
        with suppress(UnknownKind):
            return placed(self.api, obj, namespace)
        return obj | {"metadata": {"namespace": namespace} | obj["metadata"]}


def apart(candidates: Iterator[TrialNamespace], count: int) -> Iterator[TrialNamespace]:
    """The first namespaces in which trials would not disturb one another."""
    taken: list[TrialNamespace] = []
    for place in candidates:
        if any(place.shared & other.shared for other in taken):
            return  # what makes two places overlap is in the file, so all the rest would too
        taken.append(place)
        yield place
        if len(taken) >= count:
            return


_QUOTAS = {
    "cpu": (("cpu_count", "1"), ("cpu_millis", "1m")),
    "memory": (("memory_kb", "1Ki"),),
    "nvidia.com/gpu": (("gpu_count", "1"),),
}


def offer_of(api: Api, place: TrialNamespace) -> WorkerInfo:
    """The namespace as a scheduler sees it, without the properties that we may not read."""
    amounts = sorted(_amounts(api, place.namespace), reverse=True)  # so that the tightest wins
    properties = {name: str(amount) for name, amount in amounts}
    properties |= labels_of(_namespace(api, place))
    return WorkerInfo(place.namespace, properties, frozenset(map(str, place.shared)))


def _namespace(api: Api, place: TrialNamespace) -> Object | None:
    ref = namespace_ref(place.namespace)
    coming = next((obj for obj in place.documents if Ref.of(obj) == ref), None)
    return api.get_if_allowed(ref) or coming


def _amounts(api: Api, namespace: str) -> Iterator[tuple[str, int]]:
    for quota in api.find_if_allowed(Ref("v1", "ResourceQuota", namespace)) or ():
        if dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector"):
            continue  # it limits only some pods
        for resource, hard in dig(quota, "spec", "hard", default={}).items():
            bare = resource.removeprefix("requests.").removeprefix("limits.")
            for name, unit in _QUOTAS.get(bare, ()):
                yield name, int(parse_quantity(hard) / parse_quantity(unit))
