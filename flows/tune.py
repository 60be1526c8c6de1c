"""The tune and check flows.

    discover → observe production → draft → calibrate the load → experiment subflow → conclude

`check` is the same flow, with one given change in place of a search. Read `run_tuning` first. The
rest of this file is the two ways in: as a served flow, and as a call from Python or a terminal.
"""

from dataclasses import fields
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.runtime import flow_run

from kubetrial.errors import KubetrialError
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import RunOptions
from kubetrial.experiments.tuning.steps import Proposal, Tuning, TuningRequest
from kubetrial.flows.experiment import run_experiment
from kubetrial.flows.public import Call, FailedWithResult, PublicFlow, as_state
from kubetrial.flows.submitted import (
    chosen_run_name,
    submitted_history,
    submitted_namespace,
    submitted_options,
    submitted_scheduler,
    submitted_source,
)
from kubetrial.flows.supervision import supervised
from kubetrial.report import Verdict
from kubetrial.report.findings import of_a_change
from kubetrial.spec.objects import Object
from kubetrial.store import ExperimentPhase
from kubetrial.tasks.tune import conclude, discover, draft, observe
from kubetrial.trials.events import Event
from kubetrial.waiting import Stop
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.saved_options import SavedOptions, overlaid

_OPTIONS = {option.name for option in fields(WorkloadOptions)}


class Watcher:
    """Hears how a run goes. The command line has its own, which prints."""

    def began(self, tuning: Tuning) -> None:
        """Called first, from within the flow run."""

    def say(self, line: str) -> None:
        """A line on the run as a whole."""

    def heard(self, plan: RunPlan, event: Event) -> None:
        """An event of one of its experiments."""


def run_tuning(tuning: Tuning, stop: Stop, blocks: list[str] | None, watcher: Watcher) -> Verdict:
    """Take one workload to its verdict. An experiment that has its answer is not run again."""

    def say(line: str) -> None:
        get_run_logger().info("%s", line)
        watcher.say(line)

    def experiment_subflow(plan: RunPlan) -> None:
        run_experiment.start(plan, stop, lambda event: watcher.heard(plan, event), blocks=blocks)

    watcher.began(tuning)
    with supervised(stop):
        workload = discover(tuning)
        production = observe.after(workload, tuning)
        plan = draft.after(production or workload, tuning)
        tuning.calibrate(experiment_subflow, say)
        if not tuning.has_answer():
            try:
                experiment_subflow(tuning.plan)
            except KubetrialError:
                # A cluster with no room is an outcome, with a verdict of its own.
                if not (tuning.last_round() and tuning.findings().obstacle == "cluster busy"):
                    raise
        verdict = conclude.after(plan, tuning)

    record = tuning.findings().record
    if tuning.change and not verdict.proven:
        raise FailedWithResult(
            f"The change {of_a_change(verdict.outcome)}. {verdict.summary}", verdict
        )
    if record.phase == ExperimentPhase.FAILED:
        raise FailedWithResult(record.message, verdict)
    return verdict


def tune_flow(
    workload: str,
    namespace: str | None = None,
    path: str | None = None,
    rate: int | None = None,
    duration: int | None = None,
    max_slowdown: float | None = None,
    max_latency: float | None = None,
    options: str | None = None,
    prometheus: str | None = None,
    prometheus_label: str | None = None,
    days: float | None = None,
    budget: int | None = None,
    seed: int | None = None,
    confirm: int = 3,
    new: bool = False,
    context: str | None = None,
    scheduler: str | None = None,
    blocks: list[str] | None = None,
) -> Any:
    """Find and prove the cheapest settings of a workload, on copies of it.

    Args:
        workload: As deployment/NAME, or a statefulset, daemonset, rollout, job or cronjob.
        namespace: Its namespace, by default the context's.
        path: The path to request, for a workload that has no saved load.
        rate: How many requests to send a second.
        duration: Seconds of load in each trial.
        max_slowdown: By how many percent p95 latency may rise, by default 20.
        max_latency: A bound on p95 latency in milliseconds.
        options: Any other options of the command, as YAML, such as {headroom: 30}. Prefect stores
            them. A script comes from the workload's entry in this host's file of loads.
        prometheus: The URL of a Prometheus with cAdvisor's metrics of the live pods.
        prometheus_label: NAME=VALUE, which picks this cluster's series. Put commas between several.
        days: Days of history to read, by default 7.
        budget: How many trials to run at most, before the proof.
        seed: Makes the search repeatable.
        confirm: How often to run the winner and the baseline again.
        new: Start afresh, even if the workload has not changed. Earlier results are kept.
        context: The kubeconfig context, by default the current one.
        scheduler: How to place trials: the name of a kubetrial Scheduler block, or a scheduler
            file's text, which Prefect stores with any password in it.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """
    return _served(dict(locals()))


def check_flow(
    workload: str,
    namespace: str | None = None,
    settings: list[str] | None = None,
    source: str | None = None,
    path: str | None = None,
    rate: int | None = None,
    duration: int | None = None,
    max_slowdown: float | None = None,
    max_latency: float | None = None,
    options: str | None = None,
    prometheus: str | None = None,
    prometheus_label: str | None = None,
    days: float | None = None,
    confirm: int = 3,
    context: str | None = None,
    scheduler: str | None = None,
    blocks: list[str] | None = None,
) -> Any:
    """Prove a change to a workload on copies of it. The run fails unless the change holds.

    Args:
        workload: As deployment/NAME, or a statefulset, daemonset, rollout, job or cronjob.
        namespace: Its namespace, by default the context's.
        settings: Each as NAME=VALUE, such as cpu=200m, memory=256Mi or replicas=2.
        source: vpa/NAME, or the text of KRR's JSON or of a changed manifest, which Prefect stores.
        path: The path to request, for a workload that has no saved load.
        rate: How many requests to send a second.
        duration: Seconds of load in each trial.
        max_slowdown: By how many percent p95 latency may rise, by default 20.
        max_latency: A bound on p95 latency in milliseconds.
        options: Any other options of the command, as YAML, such as {headroom: 30}. Prefect stores
            them. A script comes from the workload's entry in this host's file of loads.
        prometheus: The URL of a Prometheus with cAdvisor's metrics of the live pods.
        prometheus_label: NAME=VALUE, which picks this cluster's series. Put commas between several.
        days: Days of history to read, by default 7.
        confirm: The fewest batches of runs that prove the change.
        context: The kubeconfig context, by default the current one.
        scheduler: How to place trials: the name of a kubetrial Scheduler block, or a scheduler
            file's text, which Prefect stores with any password in it.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """
    return _served(dict(locals()))


def _served(form: Object) -> Any:
    """A form's values come over the network, so they name no file."""

    def work() -> Verdict:
        form["source"] = submitted_source(form.get("source"))
        return run_tuning(Tuning(_request(form)), Stop(), form["blocks"], Watcher())

    return as_state(work, form["blocks"])


def _request(given: Object) -> TuningRequest:
    """From the parameters of either flow. A Python caller may add any option of the command."""
    options: Object = {}
    for name in _OPTIONS & given.keys():
        if given[name] is not None:
            options[name] = _as_option(name, given[name])
    run = RunOptions(
        budget=given.get("budget"),
        seed=given.get("seed"),
        confirm=given["confirm"],
        new=given.get("new", False),
        context=given["context"],
        scheduler=submitted_scheduler(given["scheduler"]),
    )
    proposal = None
    if "settings" in given:
        proposal = Proposal(_as_tuple(given["settings"] or ()), given["source"])
    return TuningRequest(
        workload=given["workload"].strip(),
        namespace=submitted_namespace(given["namespace"]),
        options=overlaid(submitted_options(given["options"]), options),
        saved=SavedOptions.read(Path(given["loads"]) if given.get("loads") else None),
        history=submitted_history(given["prometheus"], given["prometheus_label"], given["days"]),
        run=run,
        proposal=proposal,
    )


def _as_option(name: str, value: Any) -> Any:
    if isinstance(getattr(WorkloadOptions(), name), tuple):
        return _as_tuple(value)
    return str(value) if isinstance(value, Path) else value


def _as_tuple(value: Any) -> tuple[str, ...]:
    """One value may stand for a list of one."""
    return (str(value),) if isinstance(value, str | Path) else tuple(map(str, value))


class TuningFlow(PublicFlow[Verdict]):
    """Tunes a workload or checks a change to it, and returns the `Verdict`."""

    python_only = frozenset({*_OPTIONS, "loads"})

    def start(
        self, tuning: Tuning, stop: Stop, watcher: Watcher, blocks: list[str] | None = None
    ) -> Verdict:
        """Run what the command line or a fleet has prepared."""
        verdict: Verdict = self._launch(_call(tuning, stop, blocks, watcher), stop)
        return verdict

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        return _call(Tuning(_request(given)), stop, blocks, Watcher())


def _call(tuning: Tuning, stop: Stop, blocks: list[str] | None, watcher: Watcher) -> Call:
    """Prefect gets only what says which workload is meant, as the rest may hold secrets."""
    request = tuning.request
    parameters = {
        "workload": request.workload,
        "namespace": tuning.ref.namespace,
        "context": request.run.context,
    }
    return Call(parameters, lambda: run_tuning(tuning, stop.child(), blocks, watcher))


def _run_name() -> str:
    return chosen_run_name() or str(flow_run.parameters["workload"])[:100]


tune_workload = TuningFlow(
    tune_flow, name="tune", flow_run_name=_run_name, persist_result=False, retries=0
)
check_change = TuningFlow(
    check_flow, name="check", flow_run_name=_run_name, persist_result=False, retries=0
)
