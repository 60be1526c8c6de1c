"""This machine as a place for trials."""

import shutil
import socket
import tempfile
from pathlib import Path

from kubetrial.errors import Fault, InputError, KubetrialError
from kubetrial.files.templates import RenderedTrial
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, Ref, all_containers
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.trials.backend import Action, AttemptInputs, BackendContext, Plan, WorkerInfo
from kubetrial.trials.conventions import content_digest, sample_trial
from kubetrial.trials.local.executor import LocalExecutor, raise_if_failed
from kubetrial.trials.local.processes import Launcher, Process, kill_marked, wait
from kubetrial.trials.local.support import needs_cluster
from kubetrial.trials.local.variables import VariableSources
from kubetrial.waiting import Stop

_TEARDOWN_TIMEOUT = 300


class LocalBackend:
    """Runs trials as processes of this machine, and ends them at teardown."""

    def __init__(self) -> None:
        self.address = socket.gethostname()
        self._started: dict[int | None, list[Process]] = {}

    def plan(self, experiment: Experiment) -> Plan:
        trial = sample_trial(experiment, "local-1")
        if refused := list(dict.fromkeys(needs_cluster(experiment, trial))):
            listed = "".join(f"\n  {part}" for part in refused)
            raise InputError(
                f"{experiment.name} cannot run with --local; these need a cluster:{listed}"
            )
        pod = trial.job["spec"]["template"]["spec"]
        containers = all_containers(pod)
        sources = VariableSources(
            trial, {(o["kind"], o["metadata"]["name"]): o for o in experiment.resources}
        )
        for container in containers:
            sources.variables({"envFrom": container.get("envFrom", ())})
        names = [task.name for task in experiment.trial.setup_tasks]
        names += [container["name"] for container in containers if trial.idle_seconds is None]
        patched = [
            patch.target._replace(namespace="") for patch in trial.patches if not patch.for_job
        ]
        actions = [Action("update", ref, "a copy for each trial") for ref in dict.fromkeys(patched)]
        actions += [
            Action("create", Ref("", "Process", "", name), "for each trial") for name in names
        ]
        limited = [container["name"] for container in containers if container.get("resources")]
        warnings = [f"the resources of container {name} are not enforced here" for name in limited]
        return Plan("this machine", tuple(actions), tuple(warnings))

    def get_objects(self, refs: list[Ref]) -> dict[Ref, Object | None]:
        return {}

    def enter(self, context: BackendContext) -> None:
        self._context = context

    def places(self, experiment: Experiment) -> list[str]:
        return [f"local-{number + 1}" for number in range(experiment.at_once)]

    def offers(self, experiment: Experiment) -> list[WorkerInfo]:
        return [WorkerInfo(name, {}, frozenset({name})) for name in self.places(experiment)]

    def occupy(self, place: str) -> None:
        """Nothing needs preparing, as a local place is only a name."""

    def vacate(self, place: str) -> None:
        """Nothing needs undoing, as teardown has ended the trial's processes."""

    def join(
        self, context: BackendContext, experiment: Experiment, place: str, number: int
    ) -> None:
        self.enter(context)

    def originals(self, experiment: Experiment, trial: RenderedTrial) -> Object:
        """The files of the experiment's folder that its commands name."""
        pod = trial.job["spec"]["template"]["spec"]
        tasks = [task.to_object() for task in experiment.trial.setup_tasks]
        paths = {
            Path(step.get("workingDir", ""), word.strip("\"';"))
            for step in (*tasks, *all_containers(pod))
            for argument in (*step.get("command", ()), *step.get("args", ()))
            for word in str(argument).split()
        }
        files = {str(p): Path(experiment.directory, p) for p in paths if not p.is_absolute()}
        return {name: content_digest(file) for name, file in files.items() if _is_file(file)}

    def silence(self) -> float:
        return 0

    def executor(self, attempt: AttemptInputs) -> LocalExecutor:
        scratch = Path(tempfile.gettempdir(), f"kubetrial-{attempt.token}")
        launcher = Launcher(attempt.token, attempt.experiment.directory, scratch)
        started = self._started.setdefault(attempt.number, [])
        return LocalExecutor(
            attempt, launcher, self._context.journal, self._context.read_block, started
        )

    def teardown(self, number: int, failure: str, *, keep_job_for: int | None = None) -> None:
        for entry in self._context.journal.entries():
            if entry.trial == number:
                self._undo(entry, failure, self._context.stop)

    def restore(self, *, kept_too: bool = False) -> None:
        problems = []
        for entry in self._context.journal.entries():
            try:
                self._undo(entry, "", Stop())
            except KubetrialError as error:
                problems.append(str(error))
        if problems:
            raise KubetrialError("; ".join(problems))

    def disown(self) -> None:
        for entry in self._context.journal.entries():
            self._context.journal.close(entry)

    def leave(self) -> None:
        self._started.clear()

    def _undo(self, entry: JournalEntry, failure: str, stop: Stop) -> None:
        """Run the teardown commands once, and then end whatever of the trial still runs."""
        data, problem = entry.data, ""
        launcher = Launcher(data["mark"], data["directory"], Path(data["scratch"]))
        started = self._started.setdefault(entry.trial, [])
        try:
            reason = {"FAILURE_REASON": failure}
            tasks = [
                launcher.start(task, variables | reason) for task, variables in data["teardown"]
            ]
            started += tasks
            if not wait(stop, lambda: all(t.code is not None for t in tasks), _TEARDOWN_TIMEOUT):
                problem = f"it did not end in {_TEARDOWN_TIMEOUT} s"
            raise_if_failed(tasks, Reason.SETUP_JOB_FAILED)
        except Fault as fault:
            problem = f"{fault.message}\n{fault.logs}".strip()
        except InputError as error:
            problem = str(error)
        kill_marked(launcher.mark)
        for process in self._started.pop(entry.trial):
            process.kill()
        shutil.rmtree(launcher.scratch, ignore_errors=True)
        self._context.journal.close(entry)
        if problem:
            raise KubetrialError(f"the teardown of {entry.ref.name} failed: {problem}")


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a word of a script may be too long for a name
        return False
