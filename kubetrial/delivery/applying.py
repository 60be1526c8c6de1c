"""Changes the live objects under guard, and puts the old values back if that goes wrong.

    show the diff → journal → change → guard the rollout → guard a while longer → close the journal

Whatever is still in the journal is undone: at once after trouble or Ctrl-C, and after a `kill -9`
by `kubetrial sweep` or the next `--apply`.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from kubetrial.delivery import permanent_change, tracking
from kubetrial.delivery.canary.guard import Guard, harm_in_status
from kubetrial.delivery.permanent_change import PermanentChange
from kubetrial.delivery.promotion import Promotion, connected_to
from kubetrial.delivery.staleness import refuse_if_stale
from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.hosting import KIND as HOSTING
from kubetrial.kube.client.api import Api, connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.status import pods, workloads
from kubetrial.redaction import MASK, shown_change
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.spec.objects.changes import Change, describe
from kubetrial.store import LOCAL, Database, Journal, RunLock, heartbeat, holder_of
from kubetrial.store.deliveries import Deliveries, DeliveryRecord
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.waiting import Stop, backoff

_PUT_BACK_TIMEOUT = 120
_MOST_PODS_SAMPLED = 20


class WentWrong(KubetrialError):
    """The new pods are in trouble, or never came. The message is a clause that says how."""


@dataclass(frozen=True)
class Terminal:
    """How the user is asked and told."""

    agree: Callable[[str], None]
    """Is shown the diff, and raises to refuse."""
    say: Callable[[str], None]
    stop: Stop


def apply(promotion: Promotion, terminal: Terminal, guard_seconds: float) -> list[Ref]:
    """Returns the objects that were changed. Raises if they had to be put back."""
    _refuse_if_not_applicable(promotion)
    identity, database = promotion.findings.record.identity, Database()
    with (
        promotion.connected() as api,
        _journal(DeliveryRecord.subject_of(identity), terminal) as journal,
    ):
        _put_back(api, journal, terminal.say)  # what a killed `--apply` has left
        refuse_if_stale(api, promotion)
        edits = permanent_change.edits_for(api, promotion.rendered)
        if edits:
            terminal.agree(_diff(api, edits))
        delivery = tracking.save(tracking.delivery_of(promotion, api))
        timeout = promotion.findings.experiment.trial.ready_timeout
        try:
            _roll_out(api.but(stop=terminal.stop), edits, journal, terminal, timeout, guard_seconds)
        except BaseException as error:
            _put_back(api, journal, terminal.say)
            if not isinstance(error, WentWrong):
                raise
            standing = delivery.standing.but(state="regressed", reason=str(error), deployed=False)
            Deliveries(database).report(delivery, standing.but(checked_at=api.clock()))
            raise KubetrialError(f"{error}, so the old values were put back") from None
        for entry in journal.entries():
            journal.close(entry)
        if edits:
            arrival = {"deployed": True, "arrived_at": api.clock(), "reason": "it was just applied"}
            Deliveries(database).report(
                delivery, delivery.standing.but(state="watching", **arrival)
            )
    return [edit.ref for edit in edits]


def take_back(delivery: DeliveryRecord, terminal: Terminal) -> list[Ref]:
    """Give the live objects their old values. That is the way out, so it has no guard."""
    place = (delivery.name, delivery.cluster, delivery.context)
    with connected_to(*place) as api, _journal(delivery.subject, terminal) as journal:
        edits = permanent_change.edits_back(api, delivery.pairs)
        if not edits:
            return []
        config_maps = [edit.ref for edit in edits if edit.ref.kind == "ConfigMap"]
        terminal.agree(_diff(api, edits))
        for edit in edits:
            permanent_change.carry_out(api, edit, journal.record)
            terminal.say(f"changed {edit.ref}")
        for followed in delivery.workloads:
            workload = api.get(followed.ref) or {}
            if any(workloads.uses(workload, ref) for ref in config_maps):
                restart = permanent_change.restart_of(api, followed.ref)
                permanent_change.carry_out(api, restart, journal.record)
        for entry in journal.entries():
            journal.close(entry)
        standing = delivery.standing.but(deployed=False)
        if standing.state != "regressed":
            standing = standing.but(state="not deployed", reason="it was reverted", arrived_at=None)
        Deliveries(Database()).report(delivery, standing)
        for followed in delivery.workloads:
            _await_old_pods(api, followed.ref, terminal.say)
    return [edit.ref for edit in edits]


def sweep(namespace: str | None, context: str | None, say: Callable[[str], None]) -> list[Action]:
    """Put back what an `--apply` had changed when it died, as nothing has guarded that since."""
    config, database, undone = Kubeconfig.load(context), Database(), []
    for delivery in Deliveries(database).matching(cluster=config.server):
        entries = Journal.read(database, delivery.subject)
        is_here = any(namespace in (None, entry.ref.namespace) for entry in entries)
        if is_here and not holder_of(database, delivery.subject):
            terminal = Terminal(lambda diff: None, say, Stop())
            with connected(config) as api, _journal(delivery.subject, terminal) as journal:
                _put_back(api, journal, say)
            undone += [Action("update", entry.ref, "restored") for entry in entries]
    return undone


@contextmanager
def _journal(subject: str, terminal: Terminal) -> Iterator[Journal]:
    lock = RunLock(Database(), subject, "`promote --apply` of this experiment")
    try:
        with heartbeat(lock, terminal.stop):
            yield Journal(lock)
    finally:
        lock.release()


def _roll_out(
    api: Api,
    edits: Sequence[PermanentChange],
    journal: Journal,
    terminal: Terminal,
    timeout: float,
    guard_seconds: float,
) -> None:
    """Raises `WentWrong` on the first harm to a new pod, or if the rollout does not end in time."""
    refs = [edit.ref for edit in edits if workloads.is_workload(edit.ref)]
    old_pods = {pod["metadata"]["uid"] for pod in _look(api, refs)[1]}
    for edit in edits:
        permanent_change.carry_out(api, edit, journal.record)
        terminal.say(f"changed {edit.ref}")

    said, calm_since, deadline = "", None, time.monotonic() + timeout
    with closing(Guard(api)) as guard:
        for _ in backoff(api.stop, timeout + guard_seconds + 1, longest=1):
            objects, own_pods = _look(api, refs)
            new = [pod for pod in own_pods if pod["metadata"]["uid"] not in old_pods]
            controls = [pod for pod in own_pods if pod not in new]
            sampled, others = new[:_MOST_PODS_SAMPLED], new[_MOST_PODS_SAMPLED:]
            harms = [guard.harm(sampled, controls[:_MOST_PODS_SAMPLED])]
            harms += [harm_in_status(pod) for pod in others if not pods.is_leaving(pod)]
            if harm := next(filter(None, harms), None):
                raise WentWrong(harm.message)

            waiting = next(filter(None, map(_remaining, objects)), None)
            if calm_since is None and not waiting:
                calm_since = time.monotonic()
            if calm_since is None and time.monotonic() > deadline:
                raise WentWrong(f"after {timeout:g} s {waiting}")
            if calm_since is not None and (
                not new or time.monotonic() - calm_since >= guard_seconds
            ):
                break
            news = waiting if calm_since is None else f"guarding the pods for {guard_seconds:g} s"
            if news and news != said:
                terminal.say(said := news)
    for obj in filter(_is_left_to_the_user, objects):
        terminal.say(f"{Ref.of(obj)} does not replace all its pods by itself; that is left to you")


def _look(api: Api, refs: Sequence[Ref]) -> tuple[list[Object], list[Object]]:
    """The workloads, and their pods from the oldest on."""
    objects = [obj for ref in refs if (obj := api.get(ref))]
    own_pods = []
    for namespace in {ref.namespace for ref in refs}:
        all_pods = api.find(workloads.pods_in(namespace))
        for obj in objects:
            if Ref.of(obj).namespace == namespace:
                own_pods += workloads.pods_of(obj, all_pods)
    return objects, sorted(own_pods, key=pods.created)


def _remaining(obj: Object) -> str | None:
    remaining = None if _is_left_to_the_user(obj) else workloads.rollout_remaining(obj)
    return remaining and f"{Ref.of(obj)} is waiting for {remaining}"


def _is_left_to_the_user(obj: Object) -> bool:
    return dig(obj, "spec", "updateStrategy", "type") == "OnDelete" or bool(workloads.obstacle(obj))


def _put_back(api: Api, journal: Journal, say: Callable[[str], None]) -> None:
    """ConfigMaps go back before their readers, which then restart. Others' later edits are kept."""
    entries = journal.entries()
    for entry in entries:
        Patcher(api, entry.owner, say).revert(entry)
        journal.close(entry)
        say(f"put back {entry.ref}")
    for entry in entries:
        _await_old_pods(api, entry.ref, say)


def _await_old_pods(api: Api, ref: Ref, say: Callable[[str], None]) -> None:
    """A StatefulSet never replaces a pod that is not ready, so such a pod is deleted for it."""
    remaining = None
    for _ in backoff(api.stop, _PUT_BACK_TIMEOUT if workloads.is_workload(ref) else 0, longest=1):
        objects, own_pods = _look(api, [ref] if workloads.is_workload(ref) else [])
        if not objects or not (remaining := _remaining(objects[0])):
            return
        if ref.kind == "StatefulSet" and workloads.is_observed(objects[0]):
            wanted = dig(objects[0], "status", "updateRevision")
            for pod in own_pods:
                is_outdated = labels_of(pod).get("controller-revision-hash") != wanted
                if is_outdated and not (pods.is_ready(pod) or pods.is_leaving(pod)):
                    api.delete(pod)
    say(f"The old values are back, but {remaining}.")


def _refuse_if_not_applicable(promotion: Promotion) -> None:
    record, patches = promotion.findings.record, promotion.rendered.patches
    if record.cluster == LOCAL:
        raise InputError(f"{record.name} ran locally, so there is nothing to change; drop --apply")
    if any(patch.target.kind == HOSTING for patch in patches):
        raise InputError(f"a {HOSTING} follows its file; edit that, and `kubetrial apply` it")
    if promotion.helm_values:
        raise InputError(
            "the Helm releases were the trials' own; drop --apply, and give the values to "
            "`helm upgrade --values`"
        )
    if not patches:
        raise InputError(f"{record.name} has no patches to apply")


def _diff(api: Api, edits: Sequence[PermanentChange]) -> str:
    lines = [f"On {api.transport.kubeconfig}"]
    for edit in edits:
        lines.append(str(edit.ref))
        for change in edit.changes:
            is_empty_addition = "was" not in change and change.get("now") in ({}, [])
            if "order" not in change and not is_empty_addition:
                lines += _lines_for(edit.ref, change)
    return "\n".join(lines)


def _lines_for(ref: Ref, change: Change) -> list[str]:
    def text(side: str) -> str:
        value = change.get(side, "")
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return " ".join(value)
        return value if isinstance(value, str) else json.dumps(value)

    path, was, now = describe(change["path"]), MASK, MASK
    if ref.kind != "Secret":
        was, now = shown_change(path.removesuffix(".value"), text("was"), text("now"))
    lines = [f"  {path}"]
    lines += [f"    - {was}"] if "was" in change and was else []
    lines += [f"    + {now}"] if "now" in change and now else []
    return lines
