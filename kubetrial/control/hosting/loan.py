"""A hosting deployment in the hands of an experiment.

The desired spec never changes. Each trial's spec is that one with the trial's patches, and lives
only in memory, so whoever reconciles next after a dead experiment restores the deployment.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from kubetrial.control.hosting.custody import Custody, api_of, claimed, goal_of
from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.hosting.patching import patched
from kubetrial.hosting.support import check_support
from kubetrial.objects import Object, PatchError
from kubetrial.reader import read_hosting
from kubetrial.site import Attempt
from kubetrial.store import Database, HostingRecord, Hostings
from kubetrial.templates import RenderedPatch
from kubetrial.waiting import Stop

_TURN_PATIENCE = 120


def refuse_unless_lendable(record: HostingRecord) -> None:
    name = record.name
    if record.wanted in ("free", "destroy") or record.serving != record.desired:
        raise InputError(f"{name} is not serving its desired spec; apply it, or roll it back")
    if goal_of(record, record.desired).deployment.spec.retain_all_variant_properties:
        raise InputError(
            f"{name} has `retainAllVariantProperties`, so it would ignore a trial's counts and "
            "weights; apply it without that for the experiment"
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
            "PatchFailed", f"once patched, {record.name} is invalid: {problem}"
        ) from error
    return file.deployment.to_object()


class Loan:
    """Holds the deployment's claim from its creation until `close`, which keeps schedules away."""

    def __init__(
        self, database: Database, record: HostingRecord, experiment: str, stop: Stop
    ) -> None:
        with ExitStack() as stack:
            claim = stack.enter_context(claimed(database, record, stop, _TURN_PATIENCE))
            record = Hostings(database).get(record.identity) or record
            refuse_unless_lendable(record)
            self._custody = Custody(claim, record, api_of(record), lambda what: None)
            self._custody.change(experiment=experiment)
            self.close = stack.pop_all().close
        self._trying = record.desired

    def roll_out(self, patches: Sequence[RenderedPatch], attempt: Attempt) -> None:
        """Return when the patched spec, and nothing else, is serving."""
        custody = self._custody
        self._trying = trial_spec(custody.record, patches)
        custody.api, custody.report = custody.api.but(stop=attempt.stop), attempt.report
        custody.reconcile(self._trying)

    def verify(self, since: datetime) -> None:
        """Raise if the trial's spec has not served undisturbed since then."""
        with self._custody.reconciler(goal_of(self._custody.record, self._trying)) as reconciler:
            reconciler.target.verify(since)
            if drift := [action for action in reconciler.observe() if action.action != "noop"]:
                raise InfrastructureFault("PatchUndone", f"someone has changed {drift[0].ref}")

    def restore(self) -> None:
        api = self._custody.api.but(stop=Stop())
        replace(self._custody, api=api, report=lambda what: None).restore()


def _metadata(document: Object, record: HostingRecord) -> Object:
    """A patch may name its target in passing, and cannot rename it."""
    return dict(document.get("metadata", {})) | {"name": record.name}
