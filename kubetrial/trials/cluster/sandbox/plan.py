"""Works out, by reading only, what one trial's sandbox holds, and refuses what cannot be safe."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import COPY, is_owned
from kubetrial.kube.namespace_policy import assigned_user_id, fitted, set_user
from kubetrial.kube.status.workloads import used_by
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, Ref, annotations_of, labels_of
from kubetrial.spec.sandbox import Destination
from kubetrial.trials.cluster.changes.targets import Lister
from kubetrial.trials.cluster.copies import CopyBuilder, Member, Role, labels
from kubetrial.trials.cluster.copies.builder import POD_MONITORS, POLICIES, SERVICES
from kubetrial.trials.cluster.namespaces.anchor import name_for
from kubetrial.trials.cluster.sandbox import policies, priority, volumes
from kubetrial.trials.cluster.sandbox.clones import SEED_VOLUME, CannotClone, CloneSource
from kubetrial.trials.cluster.sandbox.openings import DATABASE_PORTS, Host, Opening, read_openings
from kubetrial.trials.cluster.sandbox.seal import Demands, Privileges, Seal, Seed, security_context
from kubetrial.trials.cluster.sandbox.settings import PodSettings

MESH_RULES = (
    Ref("security.istio.io/v1", "AuthorizationPolicy"),
    Ref("policy.linkerd.io/v1alpha1", "AuthorizationPolicy"),
)
"""The kinds by which a mesh guards pods. A sandbox's pods are outside it."""
_NOT_ENFORCED = "no NetworkPolicy holds its pods in"


class Surroundings:
    """What a run's sandboxes need to know of production. It is read once for all of them."""

    def __init__(self, api: Api, experiment: Experiment, namespace: str) -> None:
        self.api, self.experiment = api, experiment
        self.sandbox = experiment.trial.sandbox
        sources: dict[Ref, CloneSource] = {}
        for clone in self.sandbox.clone:
            ref = Ref("v1", "Service", clone.namespace or namespace, clone.service)
            try:
                source = CloneSource.read(api, ref, clone.cloner)
            except CannotClone as error:
                raise InputError(f"{error}; give it a --stand-in, or --allow it") from error
            sources.setdefault(source.ref, source)
        self.clones = list(sources.values())
        self.allowed, self.stand_ins = read_openings(api, self.sandbox, namespace)
        self.privileges = cache(self._privileges)
        self.can_give_way = cache(self._can_give_way)
        self.user_id = cache(lambda namespace: assigned_user_id(api, namespace))
        self.optional = cache(self._optional)

    def _privileges(self, namespace: str) -> Privileges:
        """Asks the API server, by dry runs. OpenShift would answer for us, and not for the pods."""
        if self.user_id(namespace) is not None:
            return Privileges.NONE
        for privileges, capability in (
            (Privileges.NETWORK, "NET_ADMIN"),
            (Privileges.ROOT, "CHOWN"),
        ):
            if self._admits(namespace, security_context(privileges, [capability], None)):
                return privileges
        return Privileges.NONE

    def _can_give_way(self, namespace: str) -> bool:
        """Not if the class is missing, or a policy or a quota forbids it."""
        context = security_context(Privileges.NONE, [], self.user_id(namespace))
        return self._admits(namespace, context, priorityClassName=priority.NAME)

    def _admits(self, namespace: str, context: Object, **fields: str) -> bool:
        container = {"name": "gate", "image": self.sandbox.image, "securityContext": context}
        metadata = {"name": "kubetrial-dry-run", "namespace": namespace}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        with suppress(ApiError):
            pod = fitted(self.api, pod | {"spec": {"containers": [container], **fields}})
            self.api.create(pod, dry_run=True)
            return True
        return False

    def _optional(self, kind: Ref) -> list[Object]:
        """The objects of a kind that the cluster may lack, or that we may not list."""
        with suppress(UnknownKind):
            return self.api.find_if_allowed(kind) or []
        return []


@dataclass(frozen=True)
class Reader:
    """Reads objects, which for a plan include those that the run is yet to create."""

    get: Callable[[Ref], Object | None]
    listed: Lister


class SandboxPlan:
    """The members of one trial's sandbox, their data, and their ways out."""

    def __init__(
        self,
        surroundings: Surroundings,
        reader: Reader,
        trial: RenderedTrial,
        patched: Mapping[Ref, Object],
        owner: str,
    ) -> None:
        self.surroundings, self.sandbox = surroundings, surroundings.sandbox
        self.trial, self.owner, self._patched = trial, owner, patched
        self._get, self._list = cache(reader.get), cache(reader.listed)
        self._builder = CopyBuilder(trial, self.sandbox, self._listed, owner)
        self.copies, self.object_for = self._builder.copies, self._builder.object_for
        self.servers: dict[Ref, CloneSource] = {}
        """For each member that a cloner runs, where its data comes from."""
        self._add_members()
        self.volumes = {
            member.ref: volumes.volume_sources(surroundings.api, self._get, member, self.sandbox)
            for member in self.copies.members
        }
        self._refuse_unsafe_openings()
        self.openings = [*self._own_services(), *surroundings.stand_ins, *surroundings.allowed]
        self._narrow_to_ports()

    @property
    def namespaces(self) -> list[str]:
        """All that have a member, the trial's own first."""
        others = (member.ref.namespace for member in self.copies.members)
        return list(dict.fromkeys((self.trial.namespace, *others)))

    def seeds(self, member: Member) -> list[Seed]:
        if source := self.servers.get(member.ref):
            return [Seed(SEED_VOLUME, (source.seed_file,), is_archive=False)]
        return [
            Seed(source.name, tuple(map(volumes.seed_file, source.claims)), is_archive=True)
            for source in self.volumes[member.ref]
            if source.claims and not source.snapshot_class
        ]

    def snapshot_name(self, source: volumes.VolumeSource) -> str:
        return f"{name_for(self.owner)}-{Ref.of(source.claims[0]).name}"[:253].rstrip(".-")

    def settings(self, member: Member) -> PodSettings:
        pod_spec = member.original["spec"]["template"]["spec"]
        namespace = member.ref.namespace
        return PodSettings.read(
            pod_spec, namespace, lambda ref: self._patched.get(ref) or self._get(ref)
        )

    def sealed(self, member: Member, seal: Seal) -> Object:
        """The member as it is created."""
        namespace = member.ref.namespace
        known_bare = [namespace]
        if member.role is Role.LOAD:
            known_bare.insert(0, self.trial.target_namespace)
        privileges = self.surroundings.privileges(namespace)
        template = seal.applied(
            member.copy["spec"]["template"],
            known_bare,
            privileges,
            self.demands(member),
            self.seeds(member),
        )
        spec = template["spec"]
        set_user(
            {"containers": spec.get("initContainers", [])[:1]}, self.surroundings.user_id(namespace)
        )
        for source in self.volumes[member.ref]:
            if source.snapshot_class:
                others = [volume for volume in spec["volumes"] if volume["name"] != source.name]
                restored = volumes.restored_volume(self.snapshot_name(source), source)
                spec["volumes"] = [*others, restored]
        sealed = member.copy | {"spec": member.copy["spec"] | {"template": template}}
        return priority.giving_way(sealed) if self.surroundings.can_give_way(namespace) else sealed

    def demands(self, member: Member) -> Demands:
        if not self.sandbox.is_sealed:
            return Demands()
        namespace = member.ref.namespace
        addresses = policies_needed = ""
        if doubt := next(self._reasons_to_stop_addresses(member), None):
            addresses = (
                f"{doubt}. Only names can be sealed in namespace {namespace}: {_NOT_ENFORCED}, and "
                "they may not change their routes. Use a host's name, --allow the address, or run "
                "where NetworkPolicies are enforced"
            )
        rules = (
            self.surroundings.optional(kind._replace(namespace=namespace)) for kind in MESH_RULES
        )
        if self._holds_real_data(member) and any(rules):
            policies_needed = (
                f"a mesh's AuthorizationPolicy guards namespace {namespace}, but the clone of "
                f"{Ref.of(member.original)} is outside the mesh and {_NOT_ENFORCED}, so any pod "
                "could read its data. Give it a --stand-in, or run where policies are enforced"
            )
        pod_labels = labels_of(member.copy["spec"]["template"])
        opened = policies.are_opened(self._existing_policies(namespace), pod_labels)
        return Demands(addresses, policies_needed, opened)

    def network_policies(self, hub: str, addresses: Mapping[Host, list[str]]) -> list[Object]:
        """Those of this trial. `addresses` has those of each opening's target."""
        specs: list[tuple[str, Object]] = []
        if self.sandbox.is_sealed:
            rules = [opening.egress_rule(addresses[opening.target]) for opening in self.openings]
            sealing = policies.of_a_trial(self.owner, self.trial.name, rules)
            specs += [(namespace, sealing) for namespace in self.namespaces]
        for member in self.copies.members:
            namespace, existing = (
                member.ref.namespace,
                self._existing_policies(member.ref.namespace),
            )
            original = labels_of(member.original["spec"]["template"])
            own = member.copy["spec"].get("selector") or {
                "matchLabels": self.trial.labels["trialRun"]
            }
            if not self.sandbox.is_sealed:
                spec = policies.of_an_open_trial(
                    self.owner, self.trial.name, hub, existing, original, own
                )
                specs.append((namespace, spec))
            if self.sandbox.allow or self.sandbox.stand_ins:
                specs += [(namespace, spec) for spec in policies.admitting(existing, original, own)]
        return [
            self.object_for(POLICIES._replace(namespace=namespace, name=f"seal-{index}"))
            | {"spec": spec}
            for index, (namespace, spec) in enumerate(specs)
        ]

    def notes(self) -> Iterator[str]:
        """What the user should know before the first trial."""
        for member in self.copies.members:
            original = Ref.of(member.original)
            for source in self.volumes[member.ref]:
                if source.why_empty:
                    yield f"volume {source.name} of {original} starts empty: {source.why_empty}"
            server = self.servers[member.ref].server if member.ref in self.servers else None
            if server and self.sandbox.allow and server.cloner.holds_jobs:
                yield f"the clone of {original} starts empty, or its jobs would have real effects"
            elif server and self.sandbox.allow:
                yield (
                    f"if the tables of {original} hold jobs or an outbox, the copy will work them "
                    f"off against {', '.join(self.sandbox.allow)}; a --stand-in avoids that"
                )
            can_close_routes = (
                self.surroundings.privileges(original.namespace) is Privileges.NETWORK
            )
            if not can_close_routes and self.sandbox.is_sealed:
                for reason in self._reasons_to_stop_addresses(member):
                    yield f"{reason}, so the run will be refused unless NetworkPolicies hold it in"

    def _add_members(self) -> None:
        targets, on_trial = dict(self._patched), {}
        for source in self.surroundings.clones:
            if source.server and source.ref in targets:
                if any(ref.kind in ("ConfigMap", "Secret") for ref in targets):
                    raise InputError(
                        f"{source.ref} runs as its own clone, which has production's settings "
                        "whatever a ConfigMap or Secret says; try that change under a --job"
                    )
                targets[source.ref] = source.on_trial(targets[source.ref])
                on_trial[source.ref] = source
        self._builder.add_targets(targets)
        for member in self.copies.members:
            if Ref.of(member.original) in on_trial:
                self.servers[member.ref] = on_trial[Ref.of(member.original)]
        for source in self.surroundings.clones:
            if source.ref not in self._patched:
                role = Role.DATA_STORE if source.server else Role.DEPENDENCY
                member = self._builder.add_workload(source.original(), role)
                if source.server:
                    self.servers[member.ref] = source
        if self.trial.idle_seconds is None:
            self._copy_the_loads_documents()
            self._builder.add_load(self.trial.job)

    def _copy_the_loads_documents(self) -> None:
        """Another run may have brought a ConfigMap or Secret of the same name, and delete it."""
        pod_spec = self.trial.job["spec"]["template"]["spec"]
        for document in self.surroundings.experiment.resources:
            ref = Ref.of(document)._replace(namespace=self.trial.namespace)
            is_read = ref.kind in ("ConfigMap", "Secret") and ref.name in used_by(
                pod_spec, ref.kind
            )
            if is_read and ref not in self._patched:
                live = self._get(ref)
                if live is None or not is_owned(live, self.owner):
                    metadata = {"name": ref.name, "namespace": ref.namespace}
                    self._builder.add_configuration(live or document | {"metadata": metadata})

    def _own_services(self) -> Iterator[Opening]:
        """What the experiment's documents and setup tasks install is its own, not production."""
        releases = {task.name for task in self.surroundings.experiment.trial.setup_tasks}
        for service in self._list(SERVICES._replace(namespace=self.trial.target_namespace)):
            is_released = annotations_of(service).get("meta.helm.sh/release-name") in releases
            is_copied = Ref.of(service) in self.copies.names or COPY in labels_of(service)
            if (is_released or is_owned(service, self.owner)) and not is_copied:
                yield Opening.to_service(service)

    def _narrow_to_ports(self) -> None:
        """A Service of our own with only the allowed ports holds where no policy does."""
        ports: dict[Ref, list[Object]] = {}
        services = {}
        for opening in self.surroundings.allowed:
            service = opening.service
            if service and opening.address and opening.target.namespace in self.namespaces:
                services[Ref.of(service)] = service
                ports.setdefault(Ref.of(service), []).extend(opening.service_ports)
        for ref, service in services.items():
            allowed = [port for port in service["spec"]["ports"] if port in ports[ref]]
            if not allowed:
                raise InputError(f"{ref} does not have the port that is allowed; check --allow")
            if labels.selector_of(service) and allowed != service["spec"]["ports"]:
                self._builder.add_service_for(service, allowed)

    def _refuse_unsafe_openings(self) -> None:
        for opening in (*self.surroundings.allowed, *self.surroundings.stand_ins):
            for host in (opening.name, opening.target):
                if Ref("v1", "Service", host.namespace, host.name) in self.copies.names:
                    raise InputError(
                        f"the sandbox has its own {host.name}, so that name cannot also be allowed "
                        "or be part of a stand-in; drop one of the two"
                    )
        for member in self.copies.members:
            for source in self.volumes[member.ref]:
                is_claim = source.claims or source.name in self.sandbox.empty_volumes
                if is_claim and (database := next(self._real_databases(member), None)):
                    raise InputError(
                        f"the copy of {Ref.of(member.original)} would write rows to {database} and "
                        f"files to its own volume {source.name}, which leaves production with rows "
                        "whose files are missing. Let the database be cloned, give it a "
                        "--stand-in, or use --live on a staging system"
                    )

    def _real_databases(self, member: Member) -> Iterator[str]:
        """Those that the member may reach, and the allowed hosts that may be one."""
        for opening in self.surroundings.allowed:
            if opening.is_database:
                yield f"the real {opening.name.name}"
            elif opening.port is None and not opening.service_ports:
                yield f"the real {opening.name.name} (if that is no database, add its :PORT)"
        if self.sandbox.is_sealed:
            return
        stood_in_for = {opening.name for opening in self.surroundings.stand_ins}
        for destination, is_certain in self.settings(member).mentions():
            if is_certain or destination.port in DATABASE_PORTS:
                api, namespace = self.surroundings.api, member.ref.namespace
                opening = Opening.read(api, destination.host, destination, namespace)
                is_own = opening.service and Ref.of(opening.service) in self.copies.names
                is_local = destination.host in ("localhost", "127.0.0.1")
                if opening.is_database and not (is_own or is_local or opening.name in stood_in_for):
                    yield f"the real {destination.host}"

    def _reasons_to_stop_addresses(self, member: Member) -> Iterator[str]:
        if member.ref in self.servers:  # which runs with none of its own settings
            return
        original = Ref.of(member.original)
        harmless = {opening.address for opening in self.openings}
        settings = self.settings(member)
        for address, place in settings.ip_addresses().items():
            if address not in harmless:
                yield f"{original} has the IP address {address} in {place}"
        for ref in settings.unreadable:
            yield f"{original} may have an IP address in {ref}, which you may not read"
        for destination in map(Destination.parse, self.sandbox.blocked):
            if destination.is_ip_address and destination.host not in harmless:
                yield f"production's pods connect to the IP address {destination}"

    def _holds_real_data(self, member: Member) -> bool:
        return member.ref in self.servers or any(v.claims for v in self.volumes[member.ref])

    def _existing_policies(self, namespace: str) -> list[Object]:
        listed = self._list(POLICIES._replace(namespace=namespace))
        return [policy for policy in listed if COPY not in labels_of(policy)]

    def _listed(self, kind: Ref) -> list[Object]:
        return (
            self.surroundings.optional(kind) if kind[:2] == POD_MONITORS[:2] else self._list(kind)
        )
