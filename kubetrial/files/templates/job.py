"""Builds a trial's Job from the template, the assignments and the patches that target it."""

import re
from collections.abc import Sequence
from copy import deepcopy
from math import ceil

from kubetrial.files.templates.errors import TemplateError
from kubetrial.files.templates.model import RenderedPatch
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, PatchError, all_containers, apply_patch, dig, labels_of

_DEFAULT_RUNTIME = 120
_SLEEPER = "default-trial-run"


class JobPatchError(TemplateError):
    """A patch cannot be applied to the trial's Job. It says which patch, for the message."""

    def __init__(self, message: str, patch: RenderedPatch) -> None:
        super().__init__(message)
        self.patch = patch


def build_job(
    experiment: Experiment,
    identity: Object,
    environment: dict[str, str],
    patches: Sequence[RenderedPatch],
) -> tuple[Object, float | None]:
    """The Job, and if it only sleeps, for how long. `identity` is metadata that it must have."""
    trial = experiment.trial
    seconds = (trial.approximate_runtime or _DEFAULT_RUNTIME) + trial.start_time_offset
    sleeper = {"name": _SLEEPER, "image": "busybox", "command": ["sleep", str(ceil(seconds))]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {}, **deepcopy(trial.job_template)}
    _section(job, "spec").setdefault("backoffLimit", 0)
    _pod(job).setdefault("restartPolicy", "Never")
    for container in all_containers(_pod(job)):
        _inject(container, environment)
    _pod(job)["containers"] = _pod(job).get("containers") or [dict(sleeper)]
    _identify(job, experiment, identity)
    before = {
        c.get("name"): [e.get("name") for e in c.get("env", ())] for c in all_containers(_pod(job))
    }

    for patch in patches:
        job = _patched(job, patch)
    _identify(job, experiment, identity)
    for container in all_containers(_pod(job)):
        if container.get("name") not in before:
            _inject(container, environment, replace=False)
        _order(container, before.get(container.get("name"), []), environment)
    if busy := [c for c in _pod(job).get("containers", ()) if not sleeper.items() <= c.items()]:
        _pod(job)["containers"] = busy
    return job, None if busy else seconds


def _section(obj: Object, *path: str) -> Object:
    for key in path:
        obj[key] = obj.get(key) or {}
        obj = obj[key]
    return obj


def _pod(job: Object) -> Object:
    return _section(job, "spec", "template", "spec")


def _identify(job: Object, experiment: Experiment, identity: Object) -> None:
    inherited = experiment.spec.trial_template.metadata
    selected = experiment.trial.selector.match_labels if experiment.trial.selector else {}
    for owner in (job, _section(job, "spec", "template")):
        metadata = _section(owner, "metadata")
        metadata["labels"] = inherited.labels | selected | labels_of(owner) | identity["labels"]
        if annotations := inherited.annotations | (metadata.get("annotations") or {}):
            metadata["annotations"] = annotations
    name = dig(experiment.trial.job_template, "metadata", "name") or identity["name"]
    job["metadata"].pop("generateName", None)
    job["metadata"] |= {"name": name, "namespace": identity["namespace"]}


def _patched(job: Object, patch: RenderedPatch) -> Object:
    try:
        return job if patch.data is None else apply_patch(job, patch.type, patch.data)
    except PatchError as error:
        message = f"the patch does not fit the trial's Job: {error}; compare it with `jobTemplate`"
        raise JobPatchError(message, patch) from None


def _inject(container: Object, environment: dict[str, str], *, replace: bool = True) -> None:
    """Add variables after the container's own. No name is left twice, as patches merge by name."""
    entries = {entry.get("name"): entry for entry in container.get("env") or ()}
    for name, value in environment.items():
        if replace or name not in entries:
            entries.pop(name, None)
            entries[name] = {"name": name, "value": value}
    container["env"] = list(entries.values())


def _order(container: Object, before: list[str], environment: dict[str, str]) -> None:
    """Kubernetes expands `$(NAME)` only from earlier variables, so put those first.

    What a patch added follows what was there, and an assignment moves ahead of its first mention.
    """
    entries = {entry.get("name"): entry for entry in container.get("env") or ()}
    ordered: dict[str, Object] = {}
    for name in (name for name in (*before, *entries) if name in entries):
        for mentioned in re.findall(r"\$\(([^()]+)\)", entries[name].get("value") or ""):
            if mentioned in entries and (mentioned in environment or mentioned not in before):
                ordered.setdefault(mentioned, entries[mentioned])
        ordered.setdefault(name, entries[name])
    if ordered:
        container["env"] = list(ordered.values())
