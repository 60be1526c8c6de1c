"""The workers of one run: which there are, and making each ready for a trial.

If any place is as good as another, the site readies just as many as are needed, and passes over
those that another run holds. Otherwise every place is surveyed, and taken when a trial first goes
there. Runs that share a scheduler take turns, so each puts a place back after every trial.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.control.stations import HOME, Stations
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.placement import Worker
from kubetrial.site import Offer, Plan, WorkerSite, sample_trial
from kubetrial.spec import Experiment
from kubetrial.spec.scheduling import Scheduling, WorkerGroup


@dataclass(frozen=True)
class Post:
    """A worker, and where it is."""

    worker: Worker
    context: str
    place: str
    ready: bool = False
    """Whether it is already ours, for the whole run."""


class Fleet:
    def __init__(self, stations: Stations, scheduling: Scheduling, *, local: bool) -> None:
        self._stations, self._scheduling, self._local = stations, scheduling, local
        self._groups = [
            (group, HOME if local else stations.open(group.context))
            for group in scheduling.workers or (WorkerGroup(),)
        ]
        self._offers: dict[int, list[Offer]] = {}
        self._occupants: Counter[str] = Counter()
        self._doors: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def is_uniform(self, experiment: Experiment) -> bool:
        """Whether any place is as good as another."""
        scheduling, placement = self._scheduling, experiment.spec.placement
        choices = (scheduling.workers, scheduling.edits, scheduling.redis)
        return not any((*choices, placement.properties, placement.priority))

    def plan(self, experiment: Experiment) -> Plan:
        if self.is_uniform(experiment) and not self._scheduling.forwarding:
            return self._stations.sites[HOME].plan(experiment)
        plans, warnings = [], []
        for index, (group, context) in enumerate(self._groups):
            offers = self._offers[index] = self._survey(index, experiment)
            narrowed = experiment if self._local else _narrowed(experiment, group, len(offers))
            plans.append(self._site(context).plan(narrowed))
            if self._local and (group.context or group.selector):
                warnings.append("with --local, a worker's `context` and `selector` have no effect")
        self._posts(experiment, warnings.append)
        return Plan(
            " and ".join(dict.fromkeys(plan.where for plan in plans)),
            (*dict.fromkeys(action for plan in plans for action in plan.actions),),
            (*dict.fromkeys([*(w for plan in plans for w in plan.warnings), *warnings]),),
        )

    def posts(self, experiment: Experiment) -> list[Post]:
        """As they are now. Those of a cluster that does not answer stay as they were."""
        if self.is_uniform(experiment):
            site = self._stations.sites[HOME]
            address = site.address if isinstance(site, WorkerSite) else ""
            return [
                Post(Worker(f"{address}/{place}"), HOME, place, ready=True)
                for place in site.places(experiment)
            ]
        for index, (_, context) in enumerate(self._groups):
            try:
                if not self._stations.entered[context].silence():
                    self._offers[index] = self._survey(index, experiment)
            except KubetrialError as error:
                if isinstance(error, Stopped) or index not in self._offers:
                    raise
        if not (posts := self._posts(experiment, lambda warning: None)):
            raise KubetrialError("the namespaces of all workers have gone; create them again")
        return posts

    def arrive(self, post: Post) -> None:
        """Before each attempt. The first to come readies the place."""
        with self._doors[post.worker.id]:
            if not (self._occupants[post.worker.id] or post.ready):
                self._site(post.context).occupy(post.place)
            self._occupants[post.worker.id] += 1

    def depart(self, post: Post, *, tidy: bool) -> None:
        """After each attempt. The last to go lets the runs that share our scheduler in."""
        with self._doors[post.worker.id]:
            self._occupants[post.worker.id] -= 1
            if tidy and self._scheduling.redis and not self._occupants[post.worker.id]:
                self._site(post.context).vacate(post.place)

    def _site(self, context: str) -> WorkerSite:
        site = self._stations.sites[context]
        if not isinstance(site, WorkerSite):
            raise InputError(
                "trials on a HostingDeployment run one at a time in one namespace; "
                "drop --scheduler and spec.placement"
            )
        return site

    def _survey(self, index: int, experiment: Experiment) -> list[Offer]:
        group, context = self._groups[index]
        if self._local and self._scheduling.workers:
            name = group.name or group.namespace or f"local-{index + 1}"
            return [Offer(name, {}, frozenset({name}))]
        return self._site(context).offers(_narrowed(experiment, group, experiment.at_once))

    def _posts(self, experiment: Experiment, warn: Callable[[str], None]) -> list[Post]:
        posts: list[Post] = []
        taken: dict[tuple[str, str], str] = {}
        for index, (group, context) in enumerate(self._groups):
            address, slots = self._site(context).address, self._slots(group, experiment, warn)
            for offer in self._offers.get(index, ()):
                needed = [(address, each) for each in sorted(offer.exclusive)]
                if clash := next((key for key in needed if key in taken), None):
                    label = group.name or offer.name
                    warn(f"worker {label} is left out: {taken[clash]} also needs {clash[1]}")
                    continue
                taken |= dict.fromkeys(needed, f"worker {group.name or offer.name}")
                properties = offer.properties | group.properties
                worker = Worker(f"{address}/{offer.name}", properties, slots)
                posts.append(Post(worker, context, offer.name))
        return posts

    def _slots(
        self, group: WorkerGroup, experiment: Experiment, warn: Callable[[str], None]
    ) -> int:
        asked, types = (
            group.max_inflight_tasks,
            self._scheduling.simple.supported_platform_properties,
        )
        if asked is None:
            measured = any(types.get(name) == "minimum" for name in group.properties)
            return 0 if self._local and measured else 1
        if asked == 1 or self._local or _is_only_a_job(experiment):
            return asked
        warn(
            "`max_inflight_tasks` is taken as 1: trials can share a namespace only if they have "
            "no setup, patch nothing but their Job, and leave its name to kubetrial"
        )
        return 1


def _is_only_a_job(experiment: Experiment) -> bool:
    trial = sample_trial(experiment, "default")
    own_name = trial.job["metadata"]["name"] == trial.name
    return own_name and not trial.setup and all(patch.for_job for patch in trial.patches)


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
