"""What the sandboxes of one run share: a name server, a canary, and a store for production's data.

They are one pod. The name server knows no names, and notes each that it is asked for. The canary is
a port of it that the seal must block. The store hands the same data to every trial, behind a
password, and holds it only in the pod's own volume.
"""

import re
import secrets
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError, TrialFailure
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.streams import CommandFailed, CommandStream
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import COPY, OWNER
from kubetrial.kube.namespace_policy import fitted
from kubetrial.kube.node_autoscalers import undisrupted
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.trials.cluster.changes.creator import Creator
from kubetrial.trials.cluster.copies import labels
from kubetrial.trials.cluster.copies.builder import POLICIES
from kubetrial.trials.cluster.namespaces.anchor import name_for
from kubetrial.trials.cluster.sandbox import policies, priority
from kubetrial.trials.cluster.sandbox.clones import shell_command
from kubetrial.trials.cluster.sandbox.data import STORE, STORE_FOLDER, DataTaker, Taken, snapshots
from kubetrial.trials.cluster.sandbox.openings import Host
from kubetrial.trials.cluster.sandbox.plan import SandboxPlan, Surroundings
from kubetrial.trials.cluster.sandbox.seal import HubAddresses, Privileges, security_context

_RESOLVER = "resolver"
_COREFILE = f"""
.:{policies.RESOLVER_PORT} .:{policies.CANARY_PORT} {{
  log . "asked for {{name}}"
  template ANY ANY {{
    rcode NXDOMAIN
  }}
}}
"""
_ASKED = re.compile(r"asked for ([\w.-]+)\.$", re.MULTILINE)
_SERVE = (
    f'mkdir -p "{STORE_FOLDER}/$TOKEN"; exec httpd -f -p {policies.STORE_PORT} -h {STORE_FOLDER}'
)
_LOOKUP_TIMEOUT = 30
_LOG_LINES = 5000


def hub_objects(plan: SandboxPlan, name: str) -> list[Object]:
    """All that the hub is made of, in the order in which it is created."""
    home = plan.trial.namespace

    def named(kind: Ref, suffix: str = "", namespace: str = home) -> Object:
        metadata = {"name": name + suffix, "namespace": namespace, "labels": {COPY: name}}
        return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}

    def service(suffix: str, *ports: tuple[str, int, int]) -> Object:
        listed = [
            {
                "name": f"{protocol.lower()}-{port}",
                "protocol": protocol,
                "port": port,
                "targetPort": to,
            }
            for protocol, port, to in ports
        ]
        spec = {"selector": {COPY: name}, "ports": listed}
        return named(Ref("v1", "Service"), suffix) | {"spec": spec}

    objects = [named(POLICIES) | {"spec": policies.of_the_hub(plan.owner, name)}]
    token = secrets.token_hex(16)
    for namespace in plan.namespaces:
        if plan.sandbox.is_sealed:
            spec = policies.of_the_run(plan.owner, name)
            objects.append(named(POLICIES, "-seal", namespace) | {"spec": spec})
        if has_store(plan):
            secret = named(Ref("v1", "Secret"), namespace=namespace)
            objects.append(secret | {"stringData": {"token": token}})
    dns = ("TCP", 53, policies.RESOLVER_PORT)
    store = ("TCP", policies.STORE_PORT, policies.STORE_PORT)
    deployment = named(Ref("apps/v1", "Deployment")) | {"spec": _deployment_spec(plan, name)}
    return [
        *objects,
        service("", dns, ("UDP", 53, policies.RESOLVER_PORT), store),
        service("-canary", dns, ("TCP", 54, policies.CANARY_PORT)),
        undisrupted(fitted(plan.surroundings.api, deployment)),
    ]


def hub_name(owner: str, forwarded_trial: int | None = None) -> str:
    """A trial that runs in another process has a hub to itself."""
    suffix = "" if forwarded_trial is None else f"-{forwarded_trial}"
    return f"{name_for(owner)}-hub{suffix}"


def has_store(plan: SandboxPlan) -> bool:
    """The store's container also looks up the hosts that are allowed."""
    must_look_up = any(opening.address is None for opening in plan.openings)
    has_seeds = any(plan.seeds(member) for member in plan.copies.members)
    return must_look_up or has_seeds or bool(plan.surroundings.experiment.trial.setup_tasks)


def _deployment_spec(plan: SandboxPlan, name: str) -> Object:
    context = security_context(Privileges.NONE, [], None)
    resolver = {
        "name": _RESOLVER,
        "image": plan.sandbox.resolver_image,
        "command": ["/coredns", "-conf", "/etc/coredns/Corefile"],
        "resources": _resources("200m"),
        # The image's program has this capability as a file attribute, and does not start without.
        "securityContext": context
        | {"capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/coredns"}],
        "readinessProbe": {"tcpSocket": {"port": policies.CANARY_PORT}, "periodSeconds": 1},
    }
    store = {
        "name": STORE,
        "image": plan.sandbox.image,
        "command": shell_command(_SERVE),
        "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}}}],
        "resources": _resources("500m"),
        "securityContext": context,
        "volumeMounts": [{"name": STORE, "mountPath": STORE_FOLDER}],
    }
    corefile = {"fieldPath": "metadata.annotations['kubetrial.dev/corefile']"}
    # It can run wherever the pods that need it can, and with their images' credentials.
    members_spec = plan.copies.members[0].copy["spec"]["template"]["spec"]
    inherited = ("tolerations", "imagePullSecrets")
    pod_spec = {key: members_spec[key] for key in inherited if key in members_spec} | {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 0,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "containers": [resolver, store] if has_store(plan) else [resolver],
        "volumes": [
            {
                "name": "settings",
                "downwardAPI": {"items": [{"path": "Corefile", "fieldRef": corefile}]},
            },
            {"name": STORE, "emptyDir": {}},
        ],
    }
    metadata = {
        "labels": labels.OUT_OF_MESH_LABELS | {COPY: name, OWNER: plan.owner},
        "annotations": labels.OUT_OF_MESH_ANNOTATIONS | {"kubetrial.dev/corefile": _COREFILE},
    }
    selector = {"matchLabels": {COPY: name}}
    return {
        "replicas": 1,
        "selector": selector,
        "template": {"metadata": metadata, "spec": pod_spec},
    }


def _resources(most_cpu: str) -> Object:
    return {
        "requests": {"cpu": "5m", "memory": "32Mi"},
        "limits": {"cpu": most_cpu, "memory": "128Mi"},
    }


class Hub:
    """One run's hub in one namespace. The first trial that needs it starts it."""

    def __init__(
        self, api: Api, owner: str, warn: Callable[[str], None], forwarded_trial: int | None
    ) -> None:
        self.name = hub_name(owner, forwarded_trial)
        self._api, self._warn, self._forwarded_trial = api, warn, forwarded_trial
        self._lock = threading.RLock()
        self._surroundings: Surroundings | None = None
        self._created: dict[Ref, Object] = {}
        self._taken: dict[str, Taken] = {}
        """By the UID of the hub's pod, with which its data is lost."""
        self._said: set[str] = set()

    def surroundings(self, experiment: Experiment, namespace: str) -> Surroundings:
        with self._lock:
            if self._surroundings is None:
                self._surroundings = Surroundings(self._api, experiment, namespace)
            return self._surroundings

    def start(self, plan: SandboxPlan, creator: Creator) -> HubAddresses:
        """Create the hub unless it is there. Its addresses are known before its pod runs."""
        lasting, home = replace(creator, trial=self._forwarded_trial), plan.trial.namespace
        self._ref = Ref("apps/v1", "Deployment", home, self.name)
        with self._lock:
            if not self._created:
                priority.create_class(self._api)
                created = [lasting.create(obj) for obj in hub_objects(plan, self.name)]
                self._created = {Ref.of(obj): obj for obj in created}
        canary = Host(f"{self.name}-canary", home)
        addresses = [
            self._created[Ref("v1", "Service", home, name)]["spec"]["clusterIP"]
            for name in (self.name, canary.name)
        ]
        return HubAddresses(self.name, addresses[0], canary.full_name, addresses[1])

    def await_pod(self, cache: ClusterCache, seconds: float) -> Object:
        await_ready(cache, [self._ref], seconds, "the sandbox's name server")
        return self._pod(cache)

    def data(self, plan: SandboxPlan, cache: ClusterCache, creator: Creator) -> Taken:
        """Take production's data, unless an earlier trial has."""
        if not (snapshots(plan) or any(map(plan.seeds, plan.copies.members))):
            return Taken()
        pod = self.await_pod(cache, plan.surroundings.experiment.trial.ready_timeout)
        with self._lock:
            uid = pod["metadata"]["uid"]
            if uid not in self._taken:
                if self._taken:
                    self._warn("the sandbox's store was lost, so later trials get newer data")
                lasting = replace(creator, trial=self._forwarded_trial)
                self._taken[uid] = DataTaker(plan, cache, pod, creator, lasting).take()
            return self._taken[uid]

    def look_up(self, cache: ClusterCache, host: Host, seconds: float) -> list[str]:
        """The addresses that the cluster's own DNS gives for a host."""
        pod, command = self.await_pod(cache, seconds), ["nslookup", host.full_name + "."]
        answer = b""
        with closing(CommandStream(cache.api, pod, STORE, command, _LOOKUP_TIMEOUT)) as lookup:
            try:
                for chunk in lookup.output():
                    answer += chunk
            except CommandFailed:
                pass  # it also fails for a host that has no IPv6 address
        addresses = re.findall(r"^Name:.*\nAddress: (\S+)", answer.decode(), re.MULTILINE)
        if not addresses:
            raise InputError(
                f"the cluster's DNS knows no {host.name}; check --allow and --stand-in"
            )
        return sorted(set(addresses))

    def blocked_names(self, cache: ClusterCache) -> list[str]:
        """The names that the run's sandboxes have asked for and not got, as far as can be read."""
        log = ""
        with suppress(KubetrialError):
            log = cache.api.but(timeout=0).log(self._pod(cache), _RESOLVER, tailLines=_LOG_LINES)
        names = (name.lower() for name in _ASKED.findall(log))
        foreign = (n for n in names if not n.startswith("kubetrial-") and not n.endswith(".arpa"))
        return list(dict.fromkeys(foreign))

    def warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._warn(message)

    def _pod(self, cache: ClusterCache) -> Object:
        for pod in cache.pods_of(self._created[self._ref]):
            if not pods.is_leaving(pod) and not pods.is_over(pod):
                return pod
        raise InfrastructureFault(Reason.POD_LOST, "the sandbox's name server has gone")


def await_ready(cache: ClusterCache, refs: list[Ref], seconds: float, what: str) -> None:
    """Wait for workloads that no trial's settings bear on, whose failure is therefore no result."""
    watchers = [RolloutWatcher(cache, ref, exact=False) for ref in refs]

    def remaining() -> Waiting | None:
        waits = [watcher.remaining() for watcher in watchers]
        for watcher in watchers:
            watcher.raise_if_crashing(excuse=False)
        return next(filter(None, waits), None)

    try:
        cache.wait(remaining, seconds, Reason.NOT_READY)
    except TrialFailure as failure:
        cache.api.stop.check()
        raise InfrastructureFault(
            Reason.SANDBOX_FAILED, f"{what} did not start: {failure.message}", failure.logs
        ) from failure
