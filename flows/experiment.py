"""The experiment flow: validate, run trials to the budget, confirm, restore, report."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from functools import partial
from typing import Any

from prefect.runtime import flow_run

from kubetrial.blocks import read_scheduler, read_secret
from kubetrial.control.flight import Launcher
from kubetrial.control.forwarding import forward
from kubetrial.control.request import Request
from kubetrial.control.rounds import next_round
from kubetrial.control.run import Run
from kubetrial.control.scheduler import Scheduler
from kubetrial.errors import InputError
from kubetrial.flows.public import PublicFlow, conclude, result_of
from kubetrial.flows.scheduled import scheduled_run
from kubetrial.flows.supervision import supervised
from kubetrial.flows.trial import run_trial
from kubetrial.flows.upstream import WorkPool
from kubetrial.reader import load_experiment
from kubetrial.reader.scheduler import SchedulerFile, read_schedulers
from kubetrial.report import Result
from kubetrial.spec import Experiment
from kubetrial.store import Database, Experiments
from kubetrial.tasks.artifacts import showing_progress
from kubetrial.tasks.experiment import report, restore, validate
from kubetrial.tasks.reporting import prefect_sink
from kubetrial.waiting import Stop

ALLOW_LOCAL = "KUBETRIAL_ALLOW_LOCAL"

_checked: ContextVar[Run | None] = ContextVar("checked", default=None)


def experiment_flow(
    experiment: str,
    budget: int | None = None,
    seed: int | None = None,
    confirm: int = 3,
    local: bool = False,
    new: bool = False,
    namespace: str | None = None,
    context: str | None = None,
    allow_cluster_roles: bool = False,
    assignments: list[dict[str, Any]] | None = None,
    scheduler: str | None = None,
    blocks: list[str] | None = None,
) -> Any:
    """Find the best settings for a workload by experiment.

    Args:
        experiment: The experiment's YAML, or the name of a saved one. Prefect stores what is
            pasted here, so Secrets in it are refused.
        budget: How many trials to run. By default the experiment's own budget.
        seed: Makes the search repeatable.
        confirm: How often to run the winner and the baseline again, on top of the budget.
        local: Run the trials as processes, with no cluster.
        new: Start afresh rather than resume. Earlier results are kept.
        namespace: The experiment's namespace, by default the context's.
        context: The kubeconfig context, by default the current one.
        allow_cluster_roles: Agree to creating ClusterRoles and ClusterRoleBindings.
        assignments: Run just these trials, on top of the budget. Each maps parameters to values.
        scheduler: How to place trials: the name of a kubetrial Scheduler block, or a scheduler
            file's text, which Prefect stores with any password in it.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """
    options = (
        budget,
        seed,
        confirm,
        local,
        new,
        namespace,
        context,
        allow_cluster_roles,
        assignments,
    )

    def prepare() -> Run:
        if checked := _checked.get():
            return checked
        request = Request(_submitted(experiment, local), *options, _scheduler(scheduler))
        return Run(next_round(request) if scheduled_run() else request)

    def work() -> Result:
        run: Run = result_of(validate(prepare, return_state=True))
        run.read_block = read_secret
        run.sinks.append(prefect_sink(run.identity))
        launch = partial(run_trial, run.experiment.name, return_state=True)
        with (
            supervised(run.stop),
            _forwarder(run, blocks) as forwarder,
            showing_progress(run),
            run,
            Scheduler(run, launch, forwarder) as placing,
        ):
            try:
                placing.run_trials()
            finally:
                result_of(restore(run, return_state=True))
        result: Result = result_of(report(run, return_state=True))
        return result

    return conclude(
        work, lambda result: result.message if result.phase == "Failed" else None, blocks
    )


def _submitted(text: str, local: bool) -> Experiment:
    """What a served run was given. It comes over the network, so it may not name a file here."""
    if local and not os.environ.get(ALLOW_LOCAL):
        raise InputError("local runs are off here; start the server with `kubetrial serve --local`")
    if saved := Experiments(Database()).definition(text.strip()):
        return Experiment.model_validate(saved)
    if not any(mark in text for mark in "\n{"):
        raise InputError(f"no experiment is saved as {text!r}; paste its YAML instead")
    experiment = load_experiment(f"{text}\n")
    if any(obj["kind"] == "Secret" for obj in experiment.resources):
        raise InputError(
            "the pasted YAML has a Secret, which Prefect has now stored with this run; "
            "create the Secret with kubectl instead, and delete this run"
        )
    return experiment


def _scheduler(text: str | None) -> SchedulerFile | None:
    """What a served run was given, which is never a path."""
    if not (text := (text or "").strip()):
        return None
    if saved := Experiments(Database()).scheduling(text):
        return SchedulerFile((saved,), ())
    if any(mark in text for mark in "\n{:"):
        return read_schedulers(f"{text}\n", pasted=True)
    return read_schedulers(f"{read_scheduler(text)}\n")


@contextmanager
def _forwarder(run: Run, blocks: list[str] | None) -> Iterator[Launcher | None]:
    if spec := run.scheduling.forwarding:
        with WorkPool(run, spec, blocks) as pool:
            yield partial(forward, run, pool)
    else:
        yield None


class ExperimentFlow(PublicFlow[Result]):
    """Takes a path, YAML text, a dict or an `Experiment`, and returns a `Result`."""

    def start(self, run: Run) -> Result:
        """Run what the command line has already checked."""
        with self._referring_to(run) as parameters:
            result: Result = self._launch(parameters, run.stop)
            return result

    @contextmanager
    def _prepared(self, parameters: dict[str, Any], stop: Stop) -> Iterator[dict[str, Any]]:
        if parameters["assignments"] == []:
            raise InputError("assignments is empty; give a trial, or leave it out to search")
        experiment = load_experiment(parameters.pop("experiment"))
        with self._referring_to(Run(Request(experiment, **parameters), stop)) as references:
            yield references

    @contextmanager
    def _referring_to(self, run: Run) -> Iterator[dict[str, Any]]:
        run.refuse_if_live()
        request = run.request
        saved = Experiments(run.database).save_definition(
            run.identity.name, request.experiment.to_object()
        )
        token = _checked.set(run)
        try:
            yield {f.name: getattr(request, f.name) for f in fields(request)} | {
                "experiment": saved,
                "confirm": run.settings.confirm,
                "assignments": run.requested or None,
                "scheduler": run.saved_scheduler(),
            }
        finally:
            _checked.reset(token)


def _run_name() -> str:
    text = str(flow_run.parameters["experiment"])
    try:
        return load_experiment(text).name if "\n" in text else text.partition("@")[0][:100]
    except InputError:
        return "invalid experiment"


run_experiment = ExperimentFlow(
    experiment_flow, name="experiment", flow_run_name=_run_name, persist_result=False, retries=0
)
