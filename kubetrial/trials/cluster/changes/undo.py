"""Replaying journal entries: the one path by which teardown, restore, resume and sweep clean up.

Every step looks before it acts, so an entry can be replayed twice, or for a change that was never
made. One that fails does not hold up the others.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from kubetrial.errors import Fault, KubetrialError, Stopped
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import UnknownKind
from kubetrial.kube.client.helm import Helm
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.jobs import JobWatcher
from kubetrial.kube.labels import COPY, UNDO, attempt_of, is_owned, template_attempt
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of, parse_time
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.trials.cluster.changes.creator import placed
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.trials.cluster.setup.manifests import FAILURE_REASON
from kubetrial.waiting import backoff, in_parallel

_CLAIM = "PersistentVolumeClaim"
_SETTLE_TIMEOUT = 120
_TEARDOWN_JOB_TIMEOUT = 300


@dataclass(frozen=True)
class Undoer:
    """Undoes what journal entries record: it restores what was patched, and deletes the rest."""

    cache: ClusterCache
    helm: Helm
    warn: Callable[[str], None]
    terminating: dict[str, Ref] | None = None
    """If given, a Job's ended pods and a copy's stopping ones are noted here, not waited for."""

    def await_terminated(self, terminating: dict[str, Ref]) -> None:
        """Wait for the pods that an earlier replay has noted."""

        def remaining() -> Waiting | None:
            kinds = {ref.named("") for ref in terminating.copy().values()}
            there = (pod["metadata"]["uid"] for kind in kinds for pod in self.cache.all(kind))
            return (
                Waiting("the last pods to go") if any(uid in terminating for uid in there) else None
            )

        self.cache.wait(remaining, _SETTLE_TIMEOUT, Reason.TEARDOWN_FAILED)
        terminating.clear()

    def replay(
        self, entries: list[JournalEntry], done: Callable[[JournalEntry], None], failure: str = ""
    ) -> None:
        """Undo the entries, patches first, and raise at the end if any could not be undone."""
        problems: dict[str, str] = {}

        def attempt(step: Callable[[JournalEntry], None], entry: JournalEntry, last: bool) -> None:
            try:
                with suppress(UnknownKind):  # its objects went with its definition
                    step(entry)
            except Stopped:
                raise
            except KubetrialError as error:
                problems[entry.key] = f"{entry.ref}: {error}"
            else:
                if last:
                    done(entry)

        def stage(
            step: Callable[[JournalEntry], None], chosen: list[JournalEntry], last: bool = True
        ) -> None:
            pending = [entry for entry in chosen if entry.key not in problems]
            in_parallel(lambda entry: attempt(step, entry, last), pending)

        groups: dict[str, list[JournalEntry]] = {}
        for entry in entries:
            groups.setdefault(_group(entry), []).append(entry)
        stage(self._revert, groups.get("patch", []), last=False)
        stage(self._delete, groups.get("load", []))
        stage(lambda entry: self._tear_down(entry, failure), groups.get("setup", []))
        stage(self._delete, groups.get("document", []))
        stage(self._settle, groups.get("patch", []))
        stage(self._delete, groups.get("namespace", []))
        if problems:
            raise KubetrialError("could not clean up " + "; ".join(problems.values()))

    def remove(self, obj: Object) -> None:
        """Delete an object and wait until it, and all that it owns, has gone."""
        api, ref = self.cache.api, Ref.of(obj)
        if ref.kind == "Job":
            api.delete(obj)
            self._stop_pods(ref, lambda pod: workloads.is_child(pod, obj))
            return
        has_pods = workloads.is_workload(ref) or ref.kind in ("ReplicaSet", "CronJob")
        api.delete(obj, propagationPolicy="Foreground" if has_pods else "Background")
        self._await_gone(obj)
        if ref.kind == "StatefulSet":
            in_parallel(self.remove, self._claims([obj], ref.namespace, pods.created(obj)))

    def _remove_copy(self, copy: Object, terminating: dict[str, Ref]) -> None:
        """Wait only until its pods have been told to stop, as no later trial sends them load."""
        self.cache.api.delete(copy)
        self._await_gone(copy)

        def remaining() -> Waiting | None:
            left = self.cache.pods_of(copy)
            terminating.update({pod["metadata"]["uid"]: Ref.of(pod) for pod in left})
            stopping = all(map(pods.is_leaving, left))
            return None if stopping else Waiting(f"the pods of {Ref.of(copy)} to be deleted")

        self.cache.wait(remaining, _SETTLE_TIMEOUT, Reason.TEARDOWN_FAILED)

    def _stop_pods(self, job: Ref, belongs: Callable[[Object], bool]) -> None:
        """End a Job's pods without their grace period: a sidecar or a load would spoil the next."""
        deleted = set()

        def remaining() -> Waiting | None:
            left = list(filter(belongs, self.cache.all(workloads.pods_in(job.namespace))))
            for pod in left:
                if pod["metadata"]["uid"] not in deleted:
                    deleted.add(pod["metadata"]["uid"])
                    self.cache.api.delete(pod, gracePeriodSeconds=1)
            if self.terminating is not None and all(map(pods.has_ended, left)):
                self.terminating.update({pod["metadata"]["uid"]: Ref.of(pod) for pod in left})
                return None
            return Waiting(f"the pods of {job} to go") if left else None

        self.cache.wait(remaining, _SETTLE_TIMEOUT, Reason.TEARDOWN_FAILED)

    def _revert(self, entry: JournalEntry) -> None:
        Patcher(self.cache.api, entry.owner, self.warn).revert(entry)

    def _settle(self, entry: JournalEntry) -> None:
        """Wait for the original pods, and delete the trials from the workload's history."""
        obj = self.cache.api.get(entry.ref) if workloads.is_workload(entry.ref) else None
        if obj is None or pods.is_leaving(obj) or UNDO in annotations_of(obj):
            return
        generation = obj["metadata"]["generation"]
        rollout = RolloutWatcher(
            self.cache, entry.ref, generation, template_attempt(obj), exact=False
        )

        def remaining() -> Waiting | None:
            rollout.raise_if_crashing(excuse=False)
            stopping = any(attempt_of(p) and pods.is_leaving(p) for p in self.cache.pods_of(obj))
            return rollout.remaining() or (Waiting("the trials' pods to go") if stopping else None)

        try:
            self.cache.wait(remaining, _SETTLE_TIMEOUT, Reason.NOT_READY)
        except Fault as fault:
            self.warn(f"{entry.ref} has its own settings back, but is not ready: {fault.message}")
        rollout.prune_history(last=True)

    def _delete(self, entry: JournalEntry) -> None:
        obj = self.cache.api.get(entry.ref)
        if obj and is_owned(obj, entry.owner):
            is_copy = workloads.is_workload(entry.ref) and COPY in labels_of(obj)
            if is_copy and self.terminating is not None:
                self._remove_copy(obj, self.terminating)
            else:
                self.remove(obj)
        elif obj is None and entry.ref.kind == "Job":

            def orphaned(pod: Object) -> bool:
                return (
                    is_owned(pod, entry.owner) and labels_of(pod).get("job-name") == entry.ref.name
                )

            self._stop_pods(entry.ref, orphaned)

    def _tear_down(self, entry: JournalEntry, failure: str) -> None:
        if entry.kind == "release":
            self._uninstall(entry)
        elif entry.kind == "teardown":
            self._run_teardown_job(entry, failure)
        else:
            self._delete(entry)

    def _run_teardown_job(self, entry: JournalEntry, failure: str) -> None:
        job = self.cache.api.get(entry.ref)
        if job is None or not is_owned(job, entry.owner):
            return
        if job["spec"].get("suspend"):
            template = {"metadata": {"annotations": {FAILURE_REASON: failure}}}
            self.cache.api.merge(entry.ref, {"spec": {"suspend": False, "template": template}})
        names = [c["name"] for c in job["spec"]["template"]["spec"]["containers"]]
        try:
            run = JobWatcher(self.cache, job, _SETTLE_TIMEOUT, names)
            self.cache.wait(run.remaining, _TEARDOWN_JOB_TIMEOUT, Reason.SETUP_JOB_FAILED)
        except Fault as fault:
            self.remove(job)
            said = f"; its last output:\n{fault.logs}" if fault.logs else ""
            raise KubetrialError(f"{fault.message}{said}") from fault
        self.remove(job)

    def _uninstall(self, entry: JournalEntry) -> None:
        api, name, namespace = self.cache.api, entry.ref.name, entry.ref.namespace
        if not self.helm.exists(name, namespace, entry.owner):
            return
        release, since = self.helm.status(name, namespace), parse_time(entry.data["since"])
        resources = [placed(api, obj, namespace) for obj in release.resources]
        # Helm leaves its hooks and its StatefulSets' claims. They go first, while the release is
        # still there to name them, and once more afterwards in case any came back.
        hooks = [placed(api, obj, namespace) for obj in release.hooks]
        for claim in self._claims(resources, namespace, since):
            api.delete(claim)
        theirs = [obj for obj in (api.get(Ref.of(r)) for r in resources if _has_pods(r)) if obj]
        api.guard(namespace)
        self.helm.uninstall(name, namespace)
        leftovers = [api.get(Ref.of(hook)) for hook in hooks]
        leftovers += self._claims(resources, namespace, since)
        in_parallel(self.remove, [obj for obj in leftovers if obj and pods.created(obj) >= since])

        def remaining() -> Waiting | None:
            left = any(self.cache.pods_of(obj) for obj in theirs)
            return Waiting(f"the pods of release {name} to go") if left else None

        self.cache.wait(remaining, _SETTLE_TIMEOUT, Reason.TEARDOWN_FAILED)

    def _claims(self, resources: list[Object], namespace: str, since: datetime) -> list[Object]:
        """The volume claims that came with these objects, as opposed to those they found there."""
        names = [re.escape(o["metadata"]["name"]) for o in resources if o["kind"] == _CLAIM]
        names += [
            re.escape(f"{template['metadata']['name']}-{obj['metadata']['name']}") + r"-\d+"
            for obj in resources
            if obj["kind"] == "StatefulSet"
            for template in dig(obj, "spec", "volumeClaimTemplates", default=())
        ]
        return [
            claim
            for claim in (self.cache.api.find(Ref("v1", _CLAIM, namespace)) if names else ())
            if re.fullmatch("|".join(names), claim["metadata"]["name"])
            and pods.created(claim) >= since
        ]

    def _await_gone(self, obj: Object) -> None:
        """Poll until it is gone. A watch would need the right to list every kind that we create."""
        ref = Ref.of(obj)
        for _ in backoff(self.cache.api.stop, _SETTLE_TIMEOUT, first=0.05, longest=0.5):
            if dig(self.cache.api.get(ref), "metadata", "uid") != obj["metadata"]["uid"]:
                return
        raise KubetrialError(
            f"{ref} is still being deleted after {_SETTLE_TIMEOUT} s; see its finalizers"
        )


def _has_pods(obj: Object) -> bool:
    return obj["kind"] in (*workloads.KINDS, workloads.ROLLOUT.kind, "Job")


def _group(entry: JournalEntry) -> str:
    if entry.kind == "patch":
        return "patch"
    if entry.ref.kind == "Namespace":
        return "namespace"
    if entry.trial is None:
        return "document"
    return "load" if (entry.kind, entry.ref.kind) == ("object", "Job") else "setup"
