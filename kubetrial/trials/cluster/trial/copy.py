"""Opens one attempt's sandbox: its clones, the copies under test, and the way there for its Job."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from kubetrial.errors import Fault, InfrastructureFault, InputError, KubetrialError, TrialFailure
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.labels import GATE
from kubetrial.kube.status import pods, workloads
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object, Ref, dig, labels_of, matches
from kubetrial.spec.reasons import Reason
from kubetrial.spec.sandbox import SandboxReport
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.cluster.changes.creator import Creator, in_creation_order
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.trials.cluster.copies import Member, Role, patched_targets
from kubetrial.trials.cluster.sandbox.data import Taken
from kubetrial.trials.cluster.sandbox.hub import Hub, await_ready
from kubetrial.trials.cluster.sandbox.openings import Host
from kubetrial.trials.cluster.sandbox.plan import Reader, SandboxPlan
from kubetrial.trials.cluster.sandbox.policies import one_sandbox
from kubetrial.trials.cluster.sandbox.seal import REFUSED, Layer, Seal

_SLOWEST_RESTORE = 2**20  # bytes a second, from which a clone's time to start is worked out
_MOST_NAMES_SHOWN = 8
_HOW_TO_SUPPLY = "--clone SERVICE, --stand-in NAME=HOST or --allow HOST would supply one"


class TrialCopy:
    """The sandbox of one attempt. All in it is journalled, so the teardown removes it."""

    def __init__(
        self, attempt: AttemptInputs, cache: ClusterCache, creator: Creator, hub: Hub
    ) -> None:
        self._attempt, self._cache, self._creator, self._hub = attempt, cache, creator, hub
        self._timeout = attempt.experiment.trial.ready_timeout
        self._plan: SandboxPlan | None = None
        self._clones: list[Object] = []
        self._job = attempt.trial.job
        self.originals: dict[Ref, Object] = {}
        self.workloads: dict[Ref, Object] = {}
        """Each workload's copy, as it was created."""

    def open(self, targets: Mapping[Ref, PatchTarget], patcher: Patcher) -> None:
        """Start the clones and wait for them, and then start the copies."""
        plan = self._read_plan(targets, patcher)
        if not plan.copies.members:
            return
        hub = self._hub.start(plan, self._creator)
        self._plan = plan
        taken = self._hub.data(plan, self._cache, self._creator)
        targets_addresses = self._addresses_of_openings(plan)
        hosts = {opening.name: targets_addresses[opening.target] for opening in plan.openings}
        created = {}
        others = [*plan.network_policies(hub.name, targets_addresses), *plan.copies.others]
        for obj in in_creation_order(others):
            created[Ref.of(obj)] = self._creator.create(obj)
        links = {}
        for original, copy in plan.copies.names.items():
            host, spec = Host(original.name, original.namespace), created[copy]["spec"]
            hosts[host] = [spec["clusterIP"]]
            if "." not in host.name:
                links[host] = spec["ports"][0]["port"]
        seal = Seal(plan.sandbox, hub, hosts, links)

        self._start_members(plan, seal, taken)
        self._hub.await_pod(self._cache, self._timeout)
        for member in plan.copies.having(Role.LOAD):
            self._job = plan.sealed(member, seal)

    def job(self) -> Object:
        """The trial's Job, sealed, and with the originals' names leading to the copies."""
        return self._job

    def raise_if_gate_failed(self) -> None:
        for pod, ending in self._gate_endings():
            said = redact(ending.get("message", "").strip())
            if ending.get("exitCode") == REFUSED:
                raise InputError(f"the sandbox cannot be sealed, so nothing was started: {said}")
            if ending.get("exitCode") and said:  # with no last words, it ran out of memory
                name = pod["metadata"]["name"]
                raise InfrastructureFault(Reason.SANDBOX_FAILED, f"pod {name} cannot start: {said}")

    def raise_if_clones_failed(self, since: datetime) -> None:
        """A load that failed because a clone did says nothing about the trial's settings."""
        for clone in self._clones:
            for pod in self._cache.pods_of(clone):
                problems = [
                    str(crash) for crash in pods.crashes(pod) if (crash.time or since) >= since
                ]
                if pods.is_leaving(pod) or pods.created(pod) > since:
                    problems.append(f"the pod of {Ref.of(clone)} was replaced")
                if problems:
                    raise InfrastructureFault(
                        Reason.SANDBOX_FAILED, f"a clone failed: {problems[0]}"
                    )

    def report(self) -> SandboxReport | None:
        """What the seal was seen to do, of which the user is also told once a run."""
        if self._plan is None:
            return None
        layers = []
        with suppress(KubetrialError):  # the attempt may be ending
            layers = [ending.get("message", "").strip() for _, ending in self._gate_endings()]
        report = SandboxReport(blocked=self._blocked_names(), by_names_only=Layer.NAMES in layers)
        for remark in report.remarks():
            self._hub.warn_once(remark)
        return report

    def explained(self, fault: Fault) -> Fault:
        """The fault, with the dependencies that its pods may have lacked."""
        self.raise_if_gate_failed()
        is_about_pods = isinstance(fault, TrialFailure) or fault.reason == Reason.SANDBOX_FAILED
        if self._plan is None or not is_about_pods or fault.reason == Reason.OOM_KILLED:
            return fault
        if asked := self._blocked_names():
            hint = f"It asked for {', '.join(asked)}, which the sandbox blocks"
        elif known := self._plan.sandbox.blocked[:_MOST_NAMES_SHOWN]:
            hint = f"The sandbox blocks {', '.join(known)}"
        else:
            return fault
        message = redact(f"{fault.message}. {hint}; {_HOW_TO_SUPPLY}")
        return type(fault)(fault.reason, message, fault.logs)

    def _blocked_names(self) -> tuple[str, ...]:
        return tuple(map(redact, self._hub.blocked_names(self._cache)[:_MOST_NAMES_SHOWN]))

    def _start_members(self, plan: SandboxPlan, seal: Seal, taken: Taken) -> None:
        """Each starts after what it may need: servers first, even one on trial, then the others."""
        seconds = self._timeout + taken.size / _SLOWEST_RESTORE

        def start(member: Member) -> Ref:
            created = self._creator.create(self._clone(member, seal, taken))
            if member.role is Role.UNDER_TEST:
                self.workloads[Ref.of(member.original)] = created
            else:
                self._clones.append(created)
            return member.ref

        on_trial = plan.copies.having(Role.UNDER_TEST)
        servers = [start(member) for member in on_trial if member.ref in plan.servers]
        stores = list(map(start, plan.copies.having(Role.DATA_STORE)))
        await_ready(self._cache, stores, seconds, "a clone")
        try:
            await_ready(self._cache, servers, seconds, "the clone on trial")
        except InfrastructureFault as fault:
            if isinstance(failure := fault.__cause__, TrialFailure):
                raise failure from None  # Here the trial's settings are to blame.
            raise
        applications = list(map(start, plan.copies.having(Role.DEPENDENCY)))
        await_ready(self._cache, applications, seconds, "a clone")
        for member in on_trial:
            if member.ref not in servers:
                start(member)

    def _read_plan(self, targets: Mapping[Ref, PatchTarget], patcher: Patcher) -> SandboxPlan:
        attempt, api = self._attempt, self._cache.api

        def original(ref: Ref) -> Object | None:
            if live := api.get(ref):
                self.originals[ref] = patcher.original(live)
            return self.originals.get(ref)

        surroundings = self._hub.surroundings(attempt.experiment, attempt.trial.target_namespace)
        patched = patched_targets(targets, original, attempt.token)
        reader = Reader(api.get, api.find)
        return SandboxPlan(surroundings, reader, attempt.trial, patched, self._creator.owner)

    def _addresses_of_openings(self, plan: SandboxPlan) -> dict[Host, list[str]]:
        addresses = {}
        for opening in plan.openings:
            if opening.address:
                addresses[opening.target] = [opening.address]
            else:
                addresses[opening.target] = self._hub.look_up(
                    self._cache, opening.target, self._timeout
                )
        return addresses

    def _clone(self, member: Member, seal: Seal, taken: Taken) -> Object:
        """A server's image often starts as root, and leaves it to its own command to step down."""
        assert self._plan
        clone = self._plan.sealed(member, seal)
        source = self._plan.servers.get(member.ref)
        if source and (user := taken.users.get(source.seed_file)):
            (container,) = clone["spec"]["template"]["spec"]["containers"]
            container.setdefault("securityContext", {})["runAsUser"] = user
        return clone

    def _gate_endings(self) -> Iterator[tuple[Object, Object]]:
        members = one_sandbox(self._creator.owner, self._attempt.trial.name)
        for namespace in self._plan.namespaces if self._plan else ():
            for pod in self._cache.all(workloads.pods_in(namespace)):
                if pods.is_leaving(pod) or not matches(members, labels_of(pod)):
                    continue
                for status in pods.statuses(pod):
                    ending = dig(status, "state", "terminated") or dig(
                        status, "lastState", "terminated"
                    )
                    if status["name"] == GATE and ending:
                        yield pod, ending
