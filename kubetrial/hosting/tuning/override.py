"""Serving a trial's spec in place of a deployment's own.

The desired spec never changes. Each trial's spec is that one with the trial's patches, and lives
only in memory, so whoever reconciles next after a dead experiment restores the deployment.

Kubernetes refuses strategic patches for custom resources. Here they merge lists item by item, so
that a patch can name one variant or one variable and leave the rest alone.
"""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from typing import Any

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.files import read_hosting
from kubetrial.files.templates import RenderedPatch
from kubetrial.hosting.controller import HostingController, api_of, desired_state, locked
from kubetrial.hosting.reconciler import reconciling
from kubetrial.hosting.targets.support import check_support
from kubetrial.spec.objects import Object, PatchError, PatchType, apply_patch
from kubetrial.spec.reasons import Reason
from kubetrial.store import Database, HostingRecord, Hostings, holder_of
from kubetrial.trials.backend import AttemptInputs
from kubetrial.waiting import Stop

_LOCK_TIMEOUT = 120


def refuse_unless_tunable(record: HostingRecord) -> None:
    name = record.name
    if record.wanted in ("free", "destroy") or record.serving != record.desired:
        raise InputError(f"{name} is not serving its desired spec; apply it, or roll it back")
    if desired_state(record, record.desired).deployment.spec.retain_all_variant_properties:
        raise InputError(
            f"{name} has `retainAllVariantProperties`, so it would ignore a trial's counts and "
            "weights; apply it without that for the experiment"
        )


def refuse_if_autoscaled(record: HostingRecord, patches: Sequence[RenderedPatch]) -> None:
    """A trial would otherwise report a count that was never tried."""
    if not any("initialInstanceCount" in json.dumps(patch.data) for patch in patches):
        return
    with reconciling(api_of(record), desired_state(record, record.desired), record.target) as live:
        live.observe()
        if autoscaled := sorted(live.target.autoscaled):
            raise InputError(
                f"an autoscaler owns the count of variant {autoscaled[0]} of {record.name}; remove "
                "it for the experiment, or take `initialInstanceCount` out of the patch"
            )


def trial_spec(record: HostingRecord, patches: Sequence[RenderedPatch]) -> Object:
    """Raises `TrialFailure` if the patches do not leave a deployment that its target can run."""
    document = record.desired
    try:
        for patch in patches:
            if patch.data is not None:
                document = patched(document, patch.type, patch.data)
        file = read_hosting(document | {"metadata": _metadata(document, record)})
        file.judge(check_support(file.deployment, record.target))
        if file.deployment.spec.retain_all_variant_properties:
            raise PatchError("`retainAllVariantProperties` cannot be tried out")
    except (PatchError, InputError) as error:
        problem = str(error).replace("<dict>:", "")
        raise TrialFailure(
            Reason.PATCH_FAILED, f"once patched, {record.name} is invalid: {problem}"
        ) from error
    return file.deployment.to_object()


class TrialOverride:
    """Rolls out each trial's spec, and restores the deployment at the end.

    It holds the deployment's lock from its creation until `close`, which keeps schedules away.
    """

    def __init__(
        self, database: Database, record: HostingRecord, experiment: str, stop: Stop
    ) -> None:
        with ExitStack() as stack:
            lock = stack.enter_context(locked(database, record, stop, _LOCK_TIMEOUT))
            record = Hostings(database).get(record.identity) or record
            refuse_unless_tunable(record)
            self._controller = HostingController(lock, record, api_of(record), lambda what: None)
            self._controller.change(experiment=experiment)
            self.close = stack.pop_all().close
        self._trying = record.desired

    def roll_out(self, patches: Sequence[RenderedPatch], attempt: AttemptInputs) -> None:
        """Return when the patched spec, and nothing else, is serving."""
        controller = self._controller
        self._trying = trial_spec(controller.record, patches)
        controller.api, controller.report = controller.api.but(stop=attempt.stop), attempt.report
        controller.reconcile(self._trying)

    def verify(self, since: datetime) -> None:
        """Raise if the trial's spec has not served undisturbed since then."""
        with self._controller.reconciler(
            desired_state(self._controller.record, self._trying)
        ) as reconciler:
            reconciler.target.verify(since)
            if drift := [action for action in reconciler.preview() if action.action != "noop"]:
                raise InfrastructureFault(
                    Reason.PATCH_UNDONE, f"someone has changed {drift[0].ref}"
                )

    def restore(self) -> None:
        api = self._controller.api.but(stop=Stop())
        replace(self._controller, api=api, report=lambda what: None).restore()


def restore_after_experiment(
    database: Database, record: HostingRecord, experiment: str | None = None
) -> bool:
    """Undo what that experiment, or any, has left by dying. False if there is nothing to undo."""

    def affected() -> HostingRecord | None:
        stored = Hostings(database).get(record.identity)
        due = stored and stored.experiment and experiment in (None, stored.experiment)
        return stored if due else None

    if not affected() or holder_of(database, record.subject):
        return False
    with locked(database, record, stop := Stop(), _LOCK_TIMEOUT) as lock:
        if stored := affected():
            api = api_of(stored).but(stop=stop)
            HostingController(lock, stored, api, lambda what: None).restore()
    return True


def _metadata(document: Object, record: HostingRecord) -> Object:
    """A patch may name its target in passing, and cannot rename it."""
    return dict(document.get("metadata", {})) | {"name": record.name}


_KEYS = {
    "containers": "containerHostname",
    "environment": "name",
    "models": "name",
    "productionVariants": "variantName",
    "tags": "key",
}


def patched(document: Object, patch_type: PatchType, data: Any) -> Object:
    if patch_type != "strategic":
        return apply_patch(document, patch_type, data)
    result: Object = _as_lists(apply_patch(_as_maps(document), "merge", _as_maps(data)))
    return result


def _as_maps(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _as_maps(inner, name) for name, inner in value.items()}
    if not (isinstance(value, list) and (key := _KEYS.get(field))):
        return value
    if not all(isinstance(item, dict) and key in item for item in value):
        raise PatchError(f"each item of `{field}` needs its `{key}`")
    return {str(i[key]): None if i.get("$patch") == "delete" else _as_maps(i) for i in value}


def _as_lists(value: Any, field: str = "") -> Any:
    if not isinstance(value, dict):
        return value
    if field in _KEYS:
        return [_as_lists(item) for item in value.values()]
    return {name: _as_lists(inner, name) for name, inner in value.items()}
