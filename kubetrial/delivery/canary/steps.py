"""The steps of a canary, which its flow puts in order.

    discover → observe production → plan → serve under the guard, and leave → verdict

The steps before `run` only read, and each keeps its result. So the command line can take them
before a flow starts, to refuse bad input quickly and to ask first.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubetrial.delivery.canary import pods, proposal, record
from kubetrial.delivery.canary.judgement import Observed, judge
from kubetrial.delivery.canary.membership import counting_objects, membership_of, policies_around
from kubetrial.delivery.canary.options import CanaryOptions
from kubetrial.delivery.canary.sources import TrafficSource, UsersQueries, usual_sources
from kubetrial.delivery.canary.traffic import ERROR_TOLERANCE_PERCENT, MOST_PAIRS
from kubetrial.delivery.canary.watching import Watch
from kubetrial.errors import InfrastructureFault, InputError, KubetrialError
from kubetrial.experiments.checking.change import ProposedChange
from kubetrial.experiments.operations.results import latest_findings
from kubetrial.experiments.tuning.draft import as_sentence, experiment_name
from kubetrial.experiments.tuning.steps import Proposal, canary_name
from kubetrial.kube.client.api import Api, connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.kube.usage import prometheus
from kubetrial.metrics.model import MetricProblem
from kubetrial.metrics.prometheus import Prometheus
from kubetrial.redaction import redact
from kubetrial.report import Findings, Verdict
from kubetrial.report.summary import span
from kubetrial.spec import Experiment, Reference
from kubetrial.spec.experiment import Scope
from kubetrial.spec.objects import Object, Ref
from kubetrial.store import (
    Database,
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    Identity,
    Journal,
    RunLock,
    RunSettings,
    heartbeat,
)
from kubetrial.waiting import Stop
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import Workload, discover, workload_named
from kubetrial.workloads.observation import observe
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import Production
from kubetrial.workloads.scan.options import HistoryOptions

_API_TIMEOUT = 15
"""A guard that cannot reach the cluster for this long gives up, and the pods expire."""
_QUERY_TIMEOUT = 10


@dataclass(frozen=True, kw_only=True)
class CanaryRequest:
    """What the user asks to have tried on real traffic."""

    workload: str
    """As `KIND/NAME`."""
    namespace: str | None = None
    context: str | None = None
    proposal: Proposal | None = None
    """With none, `tune`'s answer is tried, or else what the usage of the live pods implies."""
    options: CanaryOptions = field(default_factory=CanaryOptions)
    history: HistoryOptions = field(default_factory=HistoryOptions)


class Canary:
    """Takes one change from a workload's name to a verdict. Each step builds on those before it."""

    def __init__(self, request: CanaryRequest) -> None:
        self.request = request
        self._config = Kubeconfig.load(request.context)
        self.ref = workload_named(request.workload, request.namespace or self._config.namespace)
        proposal.refuse_kind(self.ref)
        self.name = canary_name(self.ref)
        """Of the experiment that keeps its result."""
        self._identity = Identity(self._config.server, self.ref.namespace, self.name)
        self._origin = "the given change"
        self._added: pods.CanaryPods | None = None

    @cached_property
    def workload(self) -> Workload:
        with connected(self._config) as api:
            workload = discover(api, self.ref)
        proposal.refuse_another_pod(workload)
        return workload

    @cached_property
    def production(self) -> Production:
        """A Prometheus that was given for the application's series need not have cAdvisor's."""
        with connected(self._config) as api:
            return observe(api, self.workload.workload, self.request.history, needs_history=False)

    @cached_property
    def change(self) -> ProposedChange:
        if given := self.request.proposal:
            options = WorkloadOptions(container=self.request.options.container)
            change = given.change_to(self.workload, self._config, options)
            return proposal.only_pods(change, was_given=True)
        with connected(self._config) as api:
            tuned = self._identity._replace(name=experiment_name(self.ref))
            answer = proposal.answer_of_tune(api, self.workload, tuned)
        self._origin = "the answer of `tune`" if answer else "what the live pods' usage implies"
        change = answer or proposal.implied_by_usage(self.workload, self.production)
        return proposal.only_pods(change, was_given=False)

    @cached_property
    def manifests(self) -> pods.Manifests:
        """What will be added, checked against the cluster."""
        with connected(self._config) as api:
            membership = membership_of(self.workload, policies_around(api, self.ref.namespace))
            manifests = pods.Manifests(self.change, membership)
            pods.check_against(api, manifests)
            self._check_queries(api)
        return manifests

    @property
    def plan(self) -> list[str]:
        """Sentences on what the user is asked to agree to."""
        membership, replicas = self.manifests.membership, desired_pods(self.workload.workload)
        names = [service["metadata"]["name"] for service in membership.services]
        share = f"{1 / (replicas + 2):.0%}"
        work = f"users' requests to Service {', '.join(names)}" if names else "its real work"
        sentences = [
            f"For {span(self.request.options.seconds)}, a pod with {self._origin} will take about "
            f"{share} of {work}, and a fresh pod with today's settings another {share}.",
            f"They run beside the {replicas} of {self.ref} on {self._config}, which is not "
            "changed, and use its real databases and queues.",
            f"After a close call, up to {MOST_PAIRS - 1} fresh pairs follow, each for as long.",
            "If the changed pod runs out of memory, the work that it has in hand is lost.",
        ]
        if counting := [str(Ref.of(obj)) for obj, _ in counting_objects(self.workload)]:
            sentences.append(f"They are hidden from {' and '.join(counting)}.")
        return sentences

    @property
    def warnings(self) -> list[str]:
        return list(self.change.warnings)

    def run(self, stop: Stop, say: Callable[[str], None]) -> None:
        """Add, guard and remove the pods, and store the verdict. The user must have agreed."""
        api = Api.connect(self._config).but(timeout=_API_TIMEOUT)
        with self._recorded(stop) as (lock, stored):
            pods.check_against(api, self.manifests)  # the user may have taken long to agree
            observed = self._try_a_pair(api, lock, stop, say)
            for _ in range(MOST_PAIRS - 1):
                if not judge(observed).is_close_call:
                    break
                say("That is a close call, so a fresh pair of pods follows.")
                observed = observed.followed_by(self._try_a_pair(api, lock, stop, say))
            record.save(lock, stored, self.change, observed, judge(observed))

    def findings(self) -> Findings:
        return latest_findings(Database(), self._identity)

    def verdict(self) -> Verdict:
        return replace(self.findings().verdict, change=self.change.as_change())

    @contextmanager
    def _recorded(self, stop: Stop) -> Iterator[tuple[RunLock, ExperimentRecord]]:
        """Hold the experiment's lock, with a new round that also records an ending by an error."""
        database = Database()
        experiments = Experiments(database)
        with ExitStack() as stack:
            lock = RunLock(database, self._identity.subject, self.name)
            stack.callback(lock.release)
            settings = RunSettings(
                context=None if self._config.in_cluster else self._config.context
            )
            stored = experiments.add_round(lock, self._identity, self._definition(), settings)
            experiments.report(lock, stored.id, phase=ExperimentPhase.RUNNING)

            def after_each_beat() -> None:
                if (wanted := experiments.get(stored.id).wanted) != "run":
                    stop.set(f"stopped by `kubetrial {wanted}`")
                if self._added:
                    self._added.keep_alive()

            stack.enter_context(heartbeat(lock, stop, after_each_beat))
            try:
                yield lock, stored
            except KubetrialError as error:
                phase = ExperimentPhase.STOPPED if stop.is_set() else ExperimentPhase.FAILED
                with suppress(KubetrialError):  # the store may be the very thing that failed
                    experiments.report(lock, stored.id, phase=phase, message=redact(str(error)))
                if isinstance(error, InfrastructureFault):
                    raise KubetrialError(
                        f"{error.message}; the canary's pods expire within {pods.LIFETIME} s"
                    ) from error
                raise

    def _try_a_pair(
        self, api: Api, lock: RunLock, stop: Stop, say: Callable[[str], None]
    ) -> Observed:
        options, server = self.request.options, self._prometheus(api)

        def sources_for(pod: Object) -> Sequence[TrafficSource]:
            if options.latency_query and server:
                return [UsersQueries(server, options.latency_query, options.errors_query)]
            return usual_sources(api, pod, server)

        before = Observed(
            today=admitted_spec(self.workload),
            proposed=admitted_spec(self.change.after),
            replicas=desired_pods(self.workload.workload),
            production=self.production,
            may_need_less_memory=proposal.may_need_less_memory(self.change),
        )
        journal = Journal(lock)
        for entry in journal.entries():  # a dead run's, whose objects have expired
            journal.close(entry)
        manifests = pods.Manifests(self.change, self.manifests.membership)
        self._added = pods.CanaryPods(api, manifests, journal)
        watch = Watch(api, self.workload, self._added, stop, say)
        try:
            return watch.run(before, options.seconds, sources_for, options.max_slowdown)
        finally:
            watch.remove()

    def _definition(self) -> Experiment:
        options, ref = self.request.options, self.ref
        condition = (
            f"One pod with {self._origin} served real traffic beside a fresh pod with today's "
            f"settings. Latency could rise by {options.max_slowdown:g}%, and errors by "
            f"{ERROR_TOLERANCE_PERCENT} percentage points."
        )
        scope = Scope(
            workload=Reference(api_version=ref.api_version, kind=ref.kind, name=ref.name),
            digest=self.workload.digest,
            conditions=(condition,),
            gaps=tuple(map(as_sentence, self.warnings)),
        )
        return record.definition(self.change, options, self.name, scope)

    def _prometheus(self, api: Api) -> Prometheus | None:
        given = self.request.history.prometheus
        address = given or self.production.prometheus
        if address is None:
            address = next(iter(prometheus.likely_addresses(api, [self.ref.namespace])), None)
        if address is None:
            return None
        return prometheus.connect(
            api,
            address,
            with_credentials=bool(given),
            namespaces=[self.ref.namespace],
            timeout=_QUERY_TIMEOUT,
        )

    def _check_queries(self, api: Api) -> None:
        """Try them on a live pod, so that no user is exposed for a verdict that cannot come."""
        options, live_pod = self.request.options, self.workload.pod
        if not (options.latency_query and live_pod):
            return
        if (server := self._prometheus(api)) is None:
            raise InputError("no Prometheus was found for --latency-query; give --prometheus URL")
        name = live_pod["metadata"]["name"]
        try:
            served = UsersQueries(server, options.latency_query, options.errors_query).tally(name)
        except MetricProblem as problem:
            raise InputError(f"the queries cannot be used: {problem}") from None
        if not served.buckets:
            raise InputError(
                f"--latency-query gives nothing for the live pod {name}; check its name and labels"
            )
