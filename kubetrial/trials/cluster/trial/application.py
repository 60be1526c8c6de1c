"""The application under test during one attempt: patched, awaited, and watched under load."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from kubetrial.errors import InfrastructureFault, TrialFailure
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import template_attempt
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods, workloads
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object, PatchError, Ref, dig
from kubetrial.spec.objects.changes import overwritten
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import TrialUsage
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.cluster.changes.creator import Creator
from kubetrial.trials.cluster.changes.patcher import Patched, Patcher
from kubetrial.trials.cluster.changes.targets import NoMatch, PatchTarget, autoscaled, find_targets
from kubetrial.trials.cluster.trial.copy import TrialCopy
from kubetrial.trials.cluster.trial.gates import APP_READY, ConditionCheck, built_in
from kubetrial.trials.cluster.trial.resize import FinishedRollout, Resize
from kubetrial.trials.cluster.trial.traffic import Traffic, has_switched
from kubetrial.waiting import backoff

_TARGET_EXISTS_TIMEOUT = 20  # for an operator or a setup Job to create what we patch
_ROUTING_DELAY = 1.0  # kube-proxy may take this long to send traffic to a pod that is ready
_OVERLOADED = 0.5  # throttled in more periods than this, a pod may be left with a backlog


@dataclass
class Application:
    """Gives the workloads one attempt's settings, and says when they are ready or disturbed."""

    attempt: AttemptInputs
    cache: ClusterCache
    patcher: Patcher
    creator: Creator
    finished: dict[str, FinishedRollout]
    """By namespace, what the run's last trial there has left for the next one to resize."""
    copy: TrialCopy | None = None
    """The attempt's sandbox, if it runs on copies."""
    _resize: Resize | None = None
    _asked: dict[Ref, Object] = field(default_factory=dict)
    _patched: dict[Ref, Patched] = field(default_factory=dict)
    _rollouts: dict[Ref, RolloutWatcher] = field(default_factory=dict)
    _awaited: list[RolloutWatcher] = field(default_factory=list)
    _gates: list[ConditionCheck] = field(default_factory=list)
    _autoscaled: set[Ref] = field(default_factory=set)
    _installed: set[Ref] = field(default_factory=set)
    _patched_at: float = 0.0
    _switched_at: float | None = None

    @property
    def has_pods(self) -> bool:
        return bool(self._rollouts)

    @property
    def is_resized(self) -> bool:
        return self._resize is not None

    def rollouts(self) -> dict[Ref, RolloutWatcher]:
        """The workloads under test, by the names under which their usage is reported."""
        return dict(self._rollouts)

    def patch(self, installed: dict[Ref, bool]) -> None:
        """`installed` has the workloads that setup provides, and whether their pods are new."""
        self._installed, targets = set(installed), self._targets()
        if self.copy:
            self._create_copy(self.copy, targets)
            targets = {}
        else:
            targets |= {ref: PatchTarget() for ref in installed if ref not in targets}
        self._release_earlier_targets(targets)
        involved = filter(workloads.is_workload, (*targets, *self._rollouts))
        for namespace in {ref.namespace for ref in involved}:
            self._autoscaled |= autoscaled(self.cache.api, namespace)
        if last := self.finished.pop(self.attempt.trial.target_namespace, None):
            self._resize = Resize.made(self.attempt, self.cache, last, targets, self._autoscaled)
        for ref, target in targets.items():
            restart = target.changes_pods or not installed.get(ref)
            self._patch(ref, target, self.attempt.token if restart else None)
        self._patched_at = time.monotonic()
        for rollout in self._rollouts.values():
            workload = self.cache.api.get(rollout.ref)
            if pod_spec := dig(workload, "spec", "template", "spec"):
                self.cache.remember_secrets(rollout.ref.namespace, pod_spec)

    def allow_resizing(self, usage: TrialUsage) -> None:
        """Let the next trial resize the pods, now that they have come through this one's load."""
        if any((used.throttled_share or 0) > _OVERLOADED for used in usage.containers):
            return
        namespace = self.attempt.trial.target_namespace
        if self._resize:
            self.finished[namespace] = self._resize.rollout
        elif self._patched and usage.startup_seconds is not None:
            rollout = FinishedRollout(self._patched, self._asked, usage.startup_seconds)
            self.finished[namespace] = rollout

    def job(self) -> Object:
        """The trial's Job, as it must be to reach this application."""
        return self.copy.job() if self.copy else self.attempt.trial.job

    def await_ready(self) -> None:
        """Wait for every rollout and gate, failing at once if a pod shows that it cannot work."""
        spec = self.attempt.experiment.trial
        for rollout in self._awaited:
            rollout.has_left = Traffic(self.attempt, self.cache).has_left
        limits = [
            (gate, gate.initial_delay_seconds + gate.period_seconds * gate.failure_threshold)
            for gate in spec.readiness_gates
        ]
        timeout = max([spec.ready_timeout, *(seconds for _, seconds in limits)])
        self.cache.wait(self._remaining, timeout, Reason.READINESS_FAILURE_THRESHOLD)
        ready_at = time.monotonic()
        for gate, seconds in limits:
            self._hold(self._patched_at + gate.initial_delay_seconds - time.monotonic(), "a gate")
            if gate.kind:
                ref = Ref(
                    gate.api_version, gate.kind, self.attempt.trial.target_namespace, gate.name
                )
                self._gates.append(
                    ConditionCheck(self.cache.api.resolve(ref), gate.condition_types, gate.selector)
                )
                # A slow rollout does not eat into the time that the gate allows.
                left = max(ready_at, self._patched_at) + seconds - time.monotonic()
                self.cache.wait(self._remaining, max(left, 1), Reason.READINESS_FAILURE_THRESHOLD)
        for rollout in self._awaited:
            rollout.prune_history()
        has_new_pods = self._awaited and not self._resize
        routed_at = min(self._switched_at or ready_at, ready_at) + _ROUTING_DELAY
        routing = routed_at - time.monotonic() if has_new_pods else 0
        self._hold(max(spec.initial_delay_seconds, routing), "the initial delay")
        self.cache.wait(self._remaining, timeout, Reason.READINESS_FAILURE_THRESHOLD)

    def _hold(self, seconds: float, what: str) -> None:
        """Let time pass before the load, still failing at once on a crash."""
        end = time.monotonic() + seconds

        def remaining() -> Waiting | None:
            self._remaining()
            return Waiting(what) if time.monotonic() < end else None

        self.cache.wait(remaining, max(seconds, 0) + 60, Reason.READINESS_FAILURE_THRESHOLD)

    def raise_if_disturbed(self, start: datetime, end: datetime | None = None) -> None:
        if self.copy:
            self.copy.raise_if_clones_failed(start)
        for rollout in self._rollouts.values():
            rollout.raise_if_disturbed(start, end, rollout.ref in self._autoscaled)

    def raise_if_undone(self) -> None:
        if self._resize:
            self._resize.raise_if_undone()
        for ref, patched in self._patched.items():
            live = self.cache.api.get(ref)
            if fields := overwritten(live or {}, patched.changes):
                raise InfrastructureFault(
                    Reason.PATCH_UNDONE,
                    f"someone else changed {', '.join(fields)} of {ref} during the trial; "
                    "suspend whatever manages that field",
                )

    def _remaining(self) -> Waiting | None:
        if self.copy:
            self.copy.raise_if_gate_failed()
        rollouts = {ref: r.remaining() for ref, r in self._rollouts.items() if r in self._awaited}
        switched = all(map(has_switched, self._awaited))
        self._switched_at = (self._switched_at or time.monotonic()) if switched else None
        starting = {
            ref
            for ref, waiting in rollouts.items()
            if waiting and not any(not pods.is_ready(c.pod) for c in self._rollouts[ref].crashes())
        }
        for ref, rollout in self._rollouts.items():
            rollout.raise_if_crashing(excuse=bool(starting - {ref}))
        waits = [*rollouts.values(), *(gate.remaining(self.cache) for gate in self._gates)]
        # One fault of the infrastructure may be why all the rest are waiting.
        return max(
            filter(None, waits), key=lambda w: (bool(w.timeout), bool(w.fault)), default=None
        )

    def _targets(self) -> dict[Ref, PatchTarget]:
        api, problem = self.cache.api, ""
        for _ in backoff(api.stop, _TARGET_EXISTS_TIMEOUT, longest=1):
            try:
                return find_targets(api, self.attempt.trial, api.find, api.get)
            except NoMatch as error:
                problem = str(error)
        raise InfrastructureFault(Reason.PATCH_TARGET_MISSING, problem)

    def _create_copy(self, sandbox: TrialCopy, targets: dict[Ref, PatchTarget]) -> None:
        sandbox.open(targets, self.patcher)
        for ref, copy in sandbox.workloads.items():
            rollout = self._rollouts[ref] = RolloutWatcher(
                self.cache,
                Ref.of(copy),
                copy["metadata"]["generation"],
                self.attempt.token,
                original=sandbox.originals[ref],
            )
            self._awaited.append(rollout)

    def _release_earlier_targets(self, targets: dict[Ref, PatchTarget]) -> None:
        """Undo what the last trial here patched and this one does not."""
        here = self.attempt.trial.target_namespace
        for entry in self.creator.journal.entries():
            if entry.kind == "patch" and entry.ref.namespace == here and entry.ref not in targets:
                self.patcher.revert(entry)

    def _patch(self, ref: Ref, target: PatchTarget, token: str | None) -> None:
        is_workload = workloads.is_workload(ref)
        seen = self.cache.warnings(ref.namespace) if is_workload else []
        if self._resize:
            patched = self._patched[ref] = self._resize.rollout.patched[ref]
        else:
            patched = self._patched[ref] = self._apply(ref, target, token)
            self._asked[ref] = target.edit(patched.original, None)
        generation, conditions = patched.obj["metadata"].get("generation", 0), target.conditions
        unchecked = conditions is not None and all(built_in(c) == "always-true" for c in conditions)
        if is_workload:
            rollout = self._rollouts[ref] = RolloutWatcher(
                self.cache,
                ref,
                generation,
                template_attempt(patched.obj),
                must_be_ready=conditions is None,
                exact=not self._resize,
                old_warnings=frozenset(event["metadata"]["resourceVersion"] for event in seen),
                original=None if ref in self._installed else patched.original,
            )
            if ref.kind in workloads.WITH_REPLICA_SETS:
                rollout.prune_history()  # of failed trials, which never get to do it
            if not unchecked:
                self._awaited.append(rollout)
        if conditions is None and not is_workload and ref.kind not in ("ConfigMap", "Secret"):
            conditions = (APP_READY,)
        if conditions and not unchecked:
            self._gates.append(ConditionCheck(ref, conditions, generation=generation))

    def _apply(self, ref: Ref, target: PatchTarget, token: str | None) -> Patched:
        stop_first = self.attempt.experiment.trial.stop_old_pods_first
        edit = partial(target.edit, token=token, stop_first=stop_first)
        for _ in backoff(self.cache.api.stop, _TARGET_EXISTS_TIMEOUT, longest=1):
            try:
                patched = self.patcher.apply(ref, edit, self.creator.journal.record)
            except (ApiError, PatchError) as error:
                if isinstance(error, ApiError) and not error.rejected:
                    raise
                raise TrialFailure(
                    Reason.PATCH_FAILED, redact(f"cannot patch {ref}: {error}")
                ) from error
            if patched:
                return patched
            self.attempt.report(f"waiting for {ref} to exist")
        raise InfrastructureFault(Reason.PATCH_TARGET_MISSING, f"there is no {ref} to patch")
