"""The fleet flow.

    scan → pick → tune subflow for each workload, at most `at_once` together → report

Read `run_fleet` first. The rest of this file is the two ways in: as a served flow, and as a call
from Python or the command line.
"""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from typing import Any
from urllib.parse import urlsplit

from prefect import get_run_logger
from prefect.runtime import flow_run

from kubetrial.errors import InputError
from kubetrial.experiments.fleet.report import FleetReport
from kubetrial.experiments.fleet.request import DEFAULT_AT_ONCE, FleetRequest
from kubetrial.experiments.fleet.run import FleetRun
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import RunOptions
from kubetrial.experiments.tuning.steps import Tuning
from kubetrial.flows.public import Call, FailedWithResult, PublicFlow, as_state
from kubetrial.flows.submitted import (
    submitted_history,
    submitted_namespace,
    submitted_options,
    submitted_scheduler,
)
from kubetrial.flows.supervision import supervised
from kubetrial.flows.tune import Watcher, tune_workload
from kubetrial.report import summarize
from kubetrial.spec.objects import Object
from kubetrial.store.fleets import FleetMember
from kubetrial.tasks.fleet import FleetCard, pick, report, scan
from kubetrial.trials.events import Event, TrialChanged
from kubetrial.waiting import Stop
from kubetrial.workloads.saved_options import SavedOptions, given_in


class FleetWatcher(Watcher):
    """Hears how a fleet run goes. The command line has its own, which prints and asks."""

    def picked(self, run: FleetRun) -> None:
        """Called before the first trial. It raises to refuse."""


class _Relay(Watcher):
    """Passes on what the workloads' subflows report, and shows it in the fleet's own run too."""

    def __init__(self, watcher: FleetWatcher, card: FleetCard) -> None:
        self._watcher, self._card, self._log = watcher, card, get_run_logger()
        self._logged: set[tuple[object, ...]] = set()

    def began(self, tuning: Tuning) -> None:
        self._log.info("%s is being tuned", tuning.ref)
        # With no host, as the embedded server has another port each time that it starts.
        self._card.evidence[tuning.ref] = urlsplit(flow_run.ui_url or "").path

    def say(self, line: str) -> None:
        self._log.info("%s", line)
        self._watcher.say(line)

    def heard(self, plan: RunPlan, event: Event) -> None:
        self._watcher.heard(plan, event)
        if isinstance(event, TrialChanged) and event.trial.decided:
            identity, trial = plan.identity, event.trial
            if (identity, trial.started_at, trial.number) not in self._logged:
                self._logged.add((identity, trial.started_at, trial.number))
                self._log.info("%s/%s: %s", identity.namespace, identity.name, summarize(trial))


def run_fleet(
    request: FleetRequest, stop: Stop, blocks: list[str] | None, watcher: FleetWatcher
) -> FleetReport:
    """Tune the workloads that could save most, each in a tune subflow, and report."""
    log = get_run_logger()

    def say(line: str) -> None:
        log.info("%s", line)
        watcher.say(line)

    def tune_subflow(tuning: Tuning) -> None:
        tune_workload.start(tuning, run.stop, relay, blocks)

    def tune(member: FleetMember) -> None:
        run.tune(member, tune_subflow)
        card.show()

    with supervised(stop), FleetRun(request, stop, say) as run:
        members = pick(run, scan(run))
        watcher.picked(run)
        run.begin()
        card = FleetCard(run)
        relay = _Relay(watcher, card)
        card.show()
        try:
            with ThreadPoolExecutor(request.at_once) as pool:
                try:
                    tuning = [pool.submit(copy_context().run, tune, member) for member in members]
                    for ended in as_completed(tuning):
                        ended.result()
                finally:  # a signal lands in this thread, and the others have to clean up
                    run.stop.set()
                    pool.shutdown(cancel_futures=True)
        except BaseException:
            log.info("Stopped. %s", card.show().headline)
            raise
        total = report.after(members, card)
    stop.check()
    if failed := [each.name for each in total.in_state("failed")]:
        raise FailedWithResult(f"{total.headline} Failed: {', '.join(failed)}.", total)
    if not members:
        raise FailedWithResult("none of these workloads can be tuned; the report says why", total)
    return total


def fleet_flow(
    top: int | None = None,
    selector: str | None = None,
    namespace: str | None = None,
    all_namespaces: bool = False,
    at_once: int = DEFAULT_AT_ONCE,
    time_budget: str | None = None,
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
    """Tune the workloads that could save most, on copies, and add up the proven saving.

    Args:
        top: How many workloads to tune, largest estimated saving first. By default all that the
            selector matches. A workload that has not changed keeps its last result.
        selector: Only workloads with these labels, as for kubectl.
        namespace: The namespace to look in, by default the context's.
        all_namespaces: Look in every namespace that may be read.
        at_once: How many workloads to tune at the same time.
        time_budget: Stop after this long, such as 45m or 6h. The next run goes on from there.
        options: Options of tune for workloads that do not set their own, as YAML, such as
            {duration: 60, max-slowdown: 10}. Prefect stores them.
        prometheus: The URL of a Prometheus with cAdvisor's metrics, to rank workloads by their
            history and to load each as hard as in its busiest hours.
        prometheus_label: NAME=VALUE, which picks this cluster's series. Put commas between several.
        days: Days of history to read, by default 7.
        budget: How many trials each workload gets at most, before its proof.
        seed: Makes the searches repeatable.
        confirm: How often to run each winner and its baseline again.
        new: Pick afresh, and tune even the workloads that have not changed.
        context: The kubeconfig context, by default the current one.
        scheduler: How to place trials, such as on a work pool: the name of a kubetrial Scheduler
            block, or a scheduler file's text, which Prefect stores with any password in it.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """
    given = {name: value for name, value in locals().items() if name != "blocks"}
    return as_state(lambda: run_fleet(_submitted(given), Stop(), blocks, FleetWatcher()), blocks)


def _submitted(given: Object) -> FleetRequest:
    """The parameters name no file. The file of loads is the one that this host has."""
    run = RunOptions(
        budget=given["budget"],
        seed=given["seed"],
        confirm=given["confirm"],
        new=given["new"],
        context=given["context"],
        scheduler=submitted_scheduler(given["scheduler"]),
    )
    return FleetRequest(
        top=given["top"],
        selector=given["selector"],
        namespace=submitted_namespace(given["namespace"]),
        all_namespaces=given["all_namespaces"],
        at_once=given["at_once"],
        time_budget=given["time_budget"],
        history=submitted_history(given["prometheus"], given["prometheus_label"], given["days"]),
        defaults=submitted_options(given["options"]),
        saved=SavedOptions.read(None),
        run=run,
    )


def parameters_of(request: FleetRequest, scheduler: str | None) -> Object:
    """The flow's parameters for the same run. Raises `InputError` if they might hold a secret."""
    if flags := request.defaults.secret_options:
        raise InputError(
            f"Prefect would store the credential in {flags[0]}; write secret:NAME/KEY in its "
            "place, or put the option in the file of loads that `kubetrial serve` reads"
        )
    address = request.history.prometheus or ""
    if "@" in address or "?" in address:
        raise InputError(
            "Prefect would store the password or query in --prometheus; "
            "give `kubetrial serve` KUBETRIAL_PROMETHEUS_TOKEN instead"
        )
    options = given_in(request.defaults)
    parameters = _selection(request) | {
        "budget": request.run.budget,
        "seed": request.run.seed,
        "confirm": request.run.confirm,
        "options": json.dumps(options) if options else None,
        "prometheus": request.history.prometheus,
        "prometheus_label": ",".join(request.history.prometheus_label) or None,
        "days": request.history.days,
        "scheduler": scheduler,
    }
    return {name: value for name, value in parameters.items() if value is not None}


class FleetFlow(PublicFlow[FleetReport]):
    """Tunes many workloads, and returns a `FleetReport`."""

    def start(self, request: FleetRequest, stop: Stop, watcher: FleetWatcher) -> FleetReport:
        """Run what the command line has already checked."""
        total: FleetReport = self._launch(_call(request, stop, None, watcher), stop)
        return total

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        return _call(_submitted(given), stop, blocks, FleetWatcher())


def _call(
    request: FleetRequest, stop: Stop, blocks: list[str] | None, watcher: FleetWatcher
) -> Call:
    """Prefect gets only what says which workloads are meant, as the rest may hold secrets."""
    return Call(_selection(request), lambda: run_fleet(request, stop.child(), blocks, watcher))


def _selection(request: FleetRequest) -> Object:
    names = ("top", "selector", "namespace", "all_namespaces", "at_once", "time_budget")
    return {name: getattr(request, name) for name in names} | {"context": request.run.context}


tune_fleet = FleetFlow(fleet_flow, name="fleet", persist_result=False, retries=0)
