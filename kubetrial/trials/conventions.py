"""Rules that hold for a trial wherever it runs."""

import hashlib
from datetime import datetime, timedelta
from pathlib import Path

from kubetrial.errors import TrialFailure
from kubetrial.files.templates import RenderedTrial, Window, render_trial
from kubetrial.spec import Experiment, SetupTask, TrialSpec
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.trials.backend import Action, AttemptInputs


def owner_of(namespace: str, name: str) -> str:
    """The label value that marks an experiment's objects, whichever store it is run from."""
    digest = hashlib.sha256(f"{namespace}/{name}".encode()).hexdigest()
    return f"{name[:50]}.{digest[:8]}".replace("-.", ".").replace("..", ".")


def sample_trial(experiment: Experiment, namespace: str) -> RenderedTrial:
    """The baseline, or with none the lowest of everything, for checks before the run."""
    lowest = {parameter.name: parameter.lowest for parameter in experiment.spec.parameters}
    return render_trial(experiment, experiment.baseline or lowest, number=1, namespace=namespace)


def setup_container(trial: RenderedTrial, task: SetupTask, mode: str) -> Object:
    """A setup task's command and environment, in mode `create` or `delete`."""
    given = {"NAMESPACE": trial.target_namespace, "NAME": task.name, "TRIAL": trial.name}
    given |= {"MODE": mode} | trial.environment
    return {
        "name": task.name,
        "command": list(task.command),
        "args": list(task.args or [mode]),
        "env": [*({"name": name, "value": value} for name, value in given.items()), *task.env],
    }


def undo_action(entry: JournalEntry) -> Action:
    if entry.kind == "patch":
        return Action("update", entry.ref, "restored")
    return Action("delete", entry.ref)


def job_timeout(attempt: AttemptInputs) -> float:
    """Seconds after which a Job counts as never ending: its own limit, or a generous one."""
    spec, job = attempt.experiment.trial, attempt.trial.job["spec"]
    own = job.get("activeDeadlineSeconds") or dig(job, "template", "spec", "activeDeadlineSeconds")
    expected = spec.approximate_runtime + spec.start_time_offset
    return float(max(3600, 3 * expected, 2 * (own or 0), 2 * (spec.timeout or 0)))


def measured_window(spec: TrialSpec, began: datetime, ended: datetime) -> Window:
    start = began + timedelta(seconds=spec.start_time_offset)
    if spec.start_time_offset and start > ended:
        raise TrialFailure(
            Reason.JOB_TOO_SHORT,
            f"the Job ran for {(ended - began).total_seconds():.0f} s, which leaves nothing to "
            f"measure after a startTimeOffset of {spec.start_time_offset:g} s",
        )
    return Window(start, ended)


def content_digest(path: Path) -> str:
    """Of a file, or of every file in a folder."""
    digest = hashlib.sha256()
    for file in filter(Path.is_file, (path, *sorted(path.rglob("*")))):
        with file.open("rb") as content:
            digest.update(bytes(file.relative_to(path)))
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def can_share_namespace(experiment: Experiment) -> bool:
    """Whether all that a trial changes is its own: its Job, and copies under its own names."""
    trial = sample_trial(experiment, "default")
    own = experiment.trial.run_on == "copy" or all(patch.for_job for patch in trial.patches)
    return own and trial.job["metadata"]["name"] == trial.name and not trial.setup


def slots_of(experiment: Experiment) -> int:
    """How many trials run at once in a namespace, unless a scheduler file says otherwise."""
    shared = experiment.trial.run_on == "copy" and can_share_namespace(experiment)
    return max(experiment.at_once, 1) if shared else 1
