"""The experiment flow.

    validate → ( suggest → place → trial subflow ) up to the budget,
             at most `replicas` at once → confirm → restore → report

Read `run_to_end` and then `run_trials`. The rest of this file is the two ways in: as a served flow,
and as a call from Python or the command line.
"""

from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from typing import Any

from prefect.runtime import flow_run

from kubetrial.blocks import read_secret
from kubetrial.errors import InputError
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.recurring import next_round
from kubetrial.experiments.request import Request
from kubetrial.experiments.run import ExperimentRun
from kubetrial.files import load_experiment
from kubetrial.flows.public import Call, FailedWithResult, PublicFlow, as_state
from kubetrial.flows.scheduled import scheduled_run
from kubetrial.flows.submitted import (
    chosen_run_name,
    is_pasted,
    submitted_experiment,
    submitted_namespace,
    submitted_scheduler,
)
from kubetrial.flows.supervision import supervised
from kubetrial.flows.trial import run_trial
from kubetrial.flows.work_pool import WorkPool
from kubetrial.report import Result
from kubetrial.store import ExperimentPhase, Experiments
from kubetrial.tasks.artifacts import showing_progress
from kubetrial.tasks.experiment import report, restore, validate
from kubetrial.tasks.reporting import prefect_listener
from kubetrial.trials.events import Events, Listener
from kubetrial.trials.scheduling.attempt import Launcher
from kubetrial.trials.scheduling.forwarding import forward
from kubetrial.trials.scheduling.scheduler import TrialScheduler
from kubetrial.waiting import Stop


def run_to_end(plan: RunPlan, stop: Stop, blocks: list[str] | None, *listeners: Listener) -> Result:
    """Run a validated experiment's trials as subflows, here or on a work pool, and report."""
    events = Events(*listeners, prefect_listener(plan.identity))
    run, scheduling = ExperimentRun(plan, stop, events, read_secret), plan.workers.scheduling
    with supervised(stop), showing_progress(run), ExitStack() as stack:
        to_pool = None
        if scheduling.forwarding:
            pool = WorkPool(plan.experiment.name, scheduling.forwarding, blocks, stop)
            to_pool = partial(forward, stack.enter_context(pool), scheduling.simple)
        run_and_restore(run, run_trial, to_pool)
    result = report(run)
    if result.phase == ExperimentPhase.FAILED:
        raise FailedWithResult(result.message, result)
    return result


def run_and_restore(run: ExperimentRun, launch: Launcher, to_pool: Launcher | None = None) -> None:
    """Run the trials, and put the cluster back even if they fail."""
    with (
        run,
        TrialScheduler(run.context, run.plan.workers, run.plan.queue, launch, to_pool) as scheduler,
    ):
        try:
            run_trials(run, scheduler)
        finally:
            restore(run)


def run_trials(run: ExperimentRun, scheduler: TrialScheduler) -> None:
    """Search and then confirm, `replicas` trials at a time, until there is none left to start."""
    scheduler.requeue(run.unfinished())
    study = run.load_study()
    while True:
        if run.was_changed():  # by `apply`, `pause` or `resume` in another terminal
            scheduler.requeue()
            study = run.load_study()
        for finished in scheduler.take_finished():
            run.tell(study, finished)
            run.events.emit(study.progress(run.capacity(scheduler.capacity(run.replicas))))
        run.stop.check()
        at_once = run.capacity(scheduler.capacity(run.replicas))
        if scheduler.active < at_once and (
            trial := scheduler.next_unfinished() or study.next_trial(run.elapsed, at_once)
        ):
            scheduler.submit(trial)
        elif scheduler.active:
            scheduler.place()  # which starts a trial subflow on each free worker
            scheduler.wait()
        elif run.should_wait():
            run.wait_for_resume()
        else:
            return run.conclude(study)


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
        experiment: The experiment's YAML, or the name of a saved one. What is pasted is saved
            under its name. Prefect stores it too, so Secrets in it are refused.
        budget: How many trials to run. By default the experiment's own budget, or the number
            that a round being resumed was started with.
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

    def check() -> RunPlan:
        request = Request(
            submitted_experiment(experiment, local, namespace, context),
            budget=budget,
            seed=seed,
            confirm=confirm,
            local=local,
            new=new,
            namespace=submitted_namespace(namespace),
            context=context,
            allow_cluster_roles=allow_cluster_roles,
            assignments=assignments,
            scheduler=submitted_scheduler(scheduler),
        )
        plan = RunPlan(next_round(request) if scheduled_run() else request)
        if is_pasted(experiment):
            pasted = request.experiment
            Experiments(plan.database).save_definition(pasted.name, pasted.to_object())
        return plan

    return as_state(lambda: run_to_end(validate(check), Stop(), blocks), blocks)


class ExperimentFlow(PublicFlow[Result]):
    """Runs an experiment from a path, YAML text, a dict or an `Experiment`, to a `Result`."""

    def start(
        self, plan: RunPlan, stop: Stop, *listeners: Listener, blocks: list[str] | None = None
    ) -> Result:
        """Run what the command line or a fleet has checked. `blocks` go on to a work pool."""
        result: Result = self._launch(_call(plan, stop, blocks, *listeners), stop)
        return result

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        if given["assignments"] == []:
            raise InputError("assignments is empty; give a trial, or leave it out to search")
        experiment = load_experiment(given.pop("experiment"))
        return _call(RunPlan(Request(experiment, **given)), stop, blocks)


def _call(plan: RunPlan, stop: Stop, blocks: list[str] | None, *listeners: Listener) -> Call:
    """Files may hold Secrets, so they are saved in our store, and Prefect gets only their names."""
    plan.refuse_if_live()
    request, definitions = plan.request, Experiments(plan.database)
    parameters = {field.name: getattr(request, field.name) for field in fields(request)} | {
        "experiment": definitions.save_definition(
            plan.identity.name, request.experiment.to_object(), plan.identity
        ),
        "confirm": plan.settings.confirm,
        "assignments": plan.requested or None,
        "scheduler": plan.saved_scheduler(),
    }
    return Call(
        parameters,
        lambda: run_to_end(validate(plan.for_next_run), stop.child(), blocks, *listeners),
    )


def _run_name() -> str:
    if chosen := chosen_run_name():
        return chosen
    text = str(flow_run.parameters["experiment"])
    try:
        return load_experiment(text).name if "\n" in text else text.partition("@")[0][:100]
    except InputError:
        return "invalid experiment"


run_experiment = ExperimentFlow(
    experiment_flow, name="experiment", flow_run_name=_run_name, persist_result=False, retries=0
)
