"""The workers of one run: which there are, and making each ready for a trial.

A worker is a namespace, or a slot on this machine. If any is as good as another, the backend
readies just as many as are needed, and passes over those that another run holds. Otherwise all are
listed, and each is leased when a trial first goes there. Runs that share a scheduler take turns,
so each restores a namespace after every trial.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.spec import Experiment
from kubetrial.spec.scheduling import Scheduling, WorkerGroup
from kubetrial.trials.backend import Plan, WorkerBackend, WorkerInfo
from kubetrial.trials.conventions import can_share_namespace, slots_of
from kubetrial.trials.scheduling.queue import Worker
from kubetrial.trials.sessions import HOME, BackendSessions

DEFAULT_SCHEDULING = Scheduling(name="default")


@dataclass(frozen=True)
class RegisteredWorker:
    """Ties a worker in the queue to the context and the namespace that it stands for."""

    spec: Worker
    context: str
    place: str
    ready: bool = False
    """Whether it is already ours, for the whole run."""


class WorkerRegistry:
    """Lists a run's workers, and leases and releases each around the attempts that run on it."""

    def __init__(self, sessions: BackendSessions, given: Scheduling | None, *, local: bool) -> None:
        self._sessions, self._local = sessions, local
        self.scheduling = scheduling = given or DEFAULT_SCHEDULING
        self.configured = given is not None
        """Whether a scheduler file was given."""
        self._groups = [
            (group, HOME if local else sessions.open(group.context))
            for group in scheduling.workers or (WorkerGroup(),)
        ]
        self._offers: dict[int, list[WorkerInfo]] = {}
        self._occupants: Counter[str] = Counter()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def is_uniform(self, experiment: Experiment) -> bool:
        """Whether any place is as good as another."""
        scheduling, placement = self.scheduling, experiment.spec.placement
        choices = (scheduling.workers, scheduling.edits, scheduling.redis)
        return not any((*choices, placement.properties, placement.priority))

    def plan(self, experiment: Experiment) -> Plan:
        if self.is_uniform(experiment) and not self.scheduling.forwarding:
            return self._sessions.backends[HOME].plan(experiment)
        plans, warnings = [], []
        for index, (group, context) in enumerate(self._groups):
            offers = self._offers[index] = self._list(index, experiment)
            narrowed = experiment if self._local else _narrowed(experiment, group, len(offers))
            plans.append(self._backend(context).plan(narrowed))
            if self._local and (group.context or group.selector):
                warnings.append("with --local, a worker's `context` and `selector` have no effect")
        self._workers(experiment, warnings.append)
        return Plan(
            " and ".join(dict.fromkeys(plan.where for plan in plans)),
            (*dict.fromkeys(action for plan in plans for action in plan.actions),),
            (*dict.fromkeys([*(w for plan in plans for w in plan.warnings), *warnings]),),
        )

    def available(self, experiment: Experiment) -> list[RegisteredWorker]:
        """The workers as they are now. Those of a silent cluster are listed as last seen."""
        if self.is_uniform(experiment):
            backend = self._sessions.backends[HOME]
            address = backend.address if isinstance(backend, WorkerBackend) else ""
            return [
                RegisteredWorker(
                    Worker(f"{address}/{place}", slots=slots_of(experiment)),
                    HOME,
                    place,
                    ready=True,
                )
                for place in backend.places(experiment)
            ]
        for index, (_, context) in enumerate(self._groups):
            try:
                if not self._sessions.entered[context].silence():
                    self._offers[index] = self._list(index, experiment)
            except KubetrialError as error:
                if isinstance(error, Stopped) or index not in self._offers:
                    raise
        if not (workers := self._workers(experiment, lambda warning: None)):
            raise KubetrialError("the namespaces of all workers have gone; create them again")
        return workers

    def acquire(self, worker: RegisteredWorker) -> None:
        """Count an attempt in. The first one on a worker leases its namespace."""
        with self._locks[worker.spec.id]:
            if not (self._occupants[worker.spec.id] or worker.ready):
                self._backend(worker.context).occupy(worker.place)
            self._occupants[worker.spec.id] += 1

    def release(self, worker: RegisteredWorker, *, restore: bool) -> None:
        """Count an attempt out. The last one frees the namespace for runs that share the queue."""
        with self._locks[worker.spec.id]:
            self._occupants[worker.spec.id] -= 1
            if restore and self.scheduling.redis and not self._occupants[worker.spec.id]:
                self._backend(worker.context).vacate(worker.place)

    def _backend(self, context: str) -> WorkerBackend:
        backend = self._sessions.backends[context]
        if not isinstance(backend, WorkerBackend):
            raise InputError(
                "trials on a HostingDeployment run one at a time in one namespace; "
                "drop --scheduler and spec.placement"
            )
        return backend

    def _list(self, index: int, experiment: Experiment) -> list[WorkerInfo]:
        group, context = self._groups[index]
        if self._local and self.scheduling.workers:
            name = group.name or group.namespace or f"local-{index + 1}"
            return [WorkerInfo(name, {}, frozenset({name}))]
        return self._backend(context).offers(_narrowed(experiment, group, experiment.at_once))

    def _workers(
        self, experiment: Experiment, warn: Callable[[str], None]
    ) -> list[RegisteredWorker]:
        workers: list[RegisteredWorker] = []
        taken: dict[tuple[str, str], str] = {}
        for index, (group, context) in enumerate(self._groups):
            address, slots = self._backend(context).address, self._slots(group, experiment, warn)
            for offer in self._offers.get(index, ()):
                needed = [(address, each) for each in sorted(offer.exclusive)]
                if clash := next((key for key in needed if key in taken), None):
                    label = group.name or offer.name
                    warn(f"worker {label} is left out: {taken[clash]} also needs {clash[1]}")
                    continue
                taken |= dict.fromkeys(needed, f"worker {group.name or offer.name}")
                properties = offer.properties | group.properties
                worker = Worker(f"{address}/{offer.name}", properties, slots)
                workers.append(RegisteredWorker(worker, context, offer.name))
        return workers

    def _slots(
        self, group: WorkerGroup, experiment: Experiment, warn: Callable[[str], None]
    ) -> int:
        asked, types = (
            group.max_inflight_tasks,
            self.scheduling.simple.supported_platform_properties,
        )
        if asked is None:
            measured = any(types.get(name) == "minimum" for name in group.properties)
            return 0 if self._local and measured else slots_of(experiment)
        if asked == 1 or self._local or can_share_namespace(experiment):
            return asked
        warn(
            "`max_inflight_tasks` is taken as 1: trials can share a namespace only if they have "
            "no setup, patch nothing but their Job or copies, and leave its name to kubetrial"
        )
        return 1


def _narrowed(experiment: Experiment, group: WorkerGroup, count: int) -> Experiment:
    """The experiment as it would be written for `count` trials at once on just these workers."""
    spec, changes = experiment.spec, {"replicas": max(count, 1), "parallelism": None}
    spec = spec.model_copy(update=changes)
    if group.namespace or group.selector:
        metadata = spec.trial_template.metadata.model_copy(update={"namespace": group.namespace})
        spec = spec.model_copy(
            update={
                "trial_template": spec.trial_template.model_copy(update={"metadata": metadata}),
                "namespace_selector": group.selector,
                "namespace_template": None,
            }
        )
    return experiment.model_copy(update={"spec": spec})
