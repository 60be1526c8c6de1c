"""The permissions that an experiment needs: checked before it starts, and printed as roles."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.spec.objects import Object, Ref

_RBAC = "rbac.authorization.k8s.io"


class Permission(NamedTuple):
    """The right to use one verb on one resource."""

    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    verb: str

    def __str__(self) -> str:
        return f"{self.resource}.{self.group}".rstrip(".")


@dataclass
class Permissions:
    """Collects the permissions that a run needs, to check them or to print them as roles."""

    api: Api
    future: set[str] = field(default_factory=set)
    """Namespaces that do not exist yet, so that no Role can be put in them."""
    required: dict[Permission, bool] = field(default_factory=dict)
    """Every need, and whether a run is refused without it."""

    def add(self, ref: Ref, verbs: str, subresource: str = "", *, required: bool = True) -> None:
        try:
            resource = self.api.resource(ref)
            group, plural, scoped = resource.group, resource.plural, resource.namespaced
        except UnknownKind:  # its definition is yet to be created
            group, plural, scoped = ref.api_version.rpartition("/")[0], "*", True
            required = False
        # A Role can allow reading its own namespace.
        namespace = ref.name if (plural, verbs) == ("namespaces", "get") else ref.namespace * scoped
        namespace = self.scope(namespace)
        for verb in verbs.split():
            need = Permission(namespace, group, f"{plural}/{subresource}".rstrip("/"), verb)
            self.required[need] = self.required.get(need, False) or required

    def scope(self, namespace: str) -> str:
        """Where a right in that namespace has to be granted: there, or cluster-wide."""
        return "" if namespace in self.future else namespace

    def check(self, advice: str = "`kubetrial rbac FILE` prints the roles to ask for") -> None:
        if self._allowed(Permission("", "*", "*", "*")):
            return
        missing: dict[tuple[str, str], list[str]] = defaultdict(list)
        for need, required in sorted(self.required.items()):
            if required and not self._allowed(need):
                missing[need.namespace, str(need)].append(need.verb)
        if missing:
            scopes = {where: f"in namespace {where}" for where, _ in missing} | {"": "cluster-wide"}
            lines = (
                f"\n  {', '.join(verbs)} {what} {scopes[where]}"
                for (where, what), verbs in missing.items()
            )
            raise InputError(
                f"{self.api.transport.kubeconfig} lacks permission to:{''.join(lines)}\n{advice}"
            )

    def refused(self, resource: str, verb: str) -> list[str]:
        """The namespaces in which that optional right would help, and we do not have it."""
        wanted = (need for need in self.required if (need.resource, need.verb) == (resource, verb))
        return sorted(need.namespace for need in wanted if not self._allowed(need))

    def roles(self, name: str, subject: Object) -> list[Object]:
        """A Role for each namespace and a ClusterRole for the rest, each with its binding."""
        verbs: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
        for need in sorted(self.required):
            verbs[need.namespace][need.group, need.resource].append(need.verb)
        objects: list[Object] = []
        for namespace, granted in verbs.items():
            kind = "Role" if namespace else "ClusterRole"
            metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
            rules = [
                {"apiGroups": [group], "resources": [resource], "verbs": allowed}
                for (group, resource), allowed in granted.items()
            ]
            role: Object = {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata}
            role_ref = {"apiGroup": _RBAC, "kind": kind, "name": name}
            binding: Object = {"kind": f"{kind}Binding", "roleRef": role_ref, "subjects": [subject]}
            objects += [role | {"rules": rules}, role | binding]
        return objects

    def _allowed(self, need: Permission) -> bool:
        resource, _, subresource = need.resource.partition("/")
        attributes = need._asdict() | {"resource": resource, "subresource": subresource}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self.api.call("POST", path, body={"spec": {"resourceAttributes": attributes}})
        return bool(review["status"]["allowed"])
