"""`tune` for many workloads: running the fleet flow from a terminal, or scheduling it."""

from dataclasses import replace

from kubetrial.cli.output import agreed, print_result, say, warn
from kubetrial.cli.run import stop_on_signals
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.experiments.fleet.request import FleetRequest
from kubetrial.experiments.fleet.run import FleetRun
from kubetrial.experiments.plan import RunPlan
from kubetrial.files.scheduler import SchedulerFile, read_schedulers
from kubetrial.flows.fleet import FleetWatcher, parameters_of, tune_fleet
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.report import summarize
from kubetrial.store import Database, Experiments
from kubetrial.trials import events
from kubetrial.waiting import Stop


class _Terminal(FleetWatcher):
    """Asks before the first trial, and then prints a line for each trial's result."""

    def __init__(self, stop: Stop, *, yes: bool) -> None:
        self._stop, self._yes = stop, yes
        self._printed: set[tuple[object, ...]] = set()
        self.interrupted: list[int] = []

    def say(self, line: str) -> None:
        say(line)

    def picked(self, run: FleetRun) -> None:
        for member in (m for m in run.record.members if m.ref in run.summaries):
            say(run.summaries[member.ref])
            for warning in member.warnings:
                warn(warning)
        if run.summaries and not (self._yes or agreed("Go ahead?")):
            raise Stopped("nothing was changed; pass --yes to agree without being asked")
        self.interrupted = stop_on_signals("NAME", self._stop)

    def heard(self, plan: RunPlan, event: events.Event) -> None:
        name = f"{plan.identity.namespace}/{plan.identity.name}"
        match event:
            case events.Warned(message):
                warn(f"{name}: {message}")
            case events.TrialChanged(trial) if trial.decided or trial.reason:
                if (
                    key := (name, trial.started_at, trial.number, trial.phase)
                ) not in self._printed:
                    self._printed.add(key)
                    say(f"{name}: {summarize(trial)}", "yellow" if trial.reason else None)


def execute(request: FleetRequest, *, yes: bool, json: bool) -> None:
    stop = Stop()
    terminal = _Terminal(stop, yes=yes)
    try:
        total = tune_fleet.start(request, stop, terminal)
    except Stopped:
        if not terminal.interrupted:
            raise
        say("Stopped. Run it again to resume.")
        raise KeyboardInterrupt from None
    print_result(total, total.table, total.headline, json=json)
    for step in total.next_steps:
        say(step)
    if failed := [each.name for each in total.in_state("failed")]:
        raise KubetrialError(f"{', '.join(failed)} could not be tuned; the report says why")
    if len(total.in_state("skipped")) == len(total.workloads):
        raise KubetrialError("none of these workloads can be tuned; the report says why")


def schedule(request: FleetRequest, when: str, *, json: bool) -> None:
    """`when` is an interval, or a cron expression in UTC."""
    from kubetrial.deployments import schedules
    from kubetrial.deployments.definitions import connected

    if request.run.new:
        raise InputError("a scheduled run redoes just what has changed; drop --new")
    timing = schedules.cron(when, None) if " " in when.strip() else schedules.every(when)
    # Where it runs is settled now, or `kubectl config use-context` would move it.
    config = Kubeconfig.load(request.run.context)
    namespace = None if request.all_namespaces else request.namespace or config.namespace
    context = None if config.in_cluster else config.context
    request, saved = (
        replace(request, namespace=namespace, run=replace(request.run, context=context)),
        None,
    )
    if (file := request.run.scheduler) is not None:
        file = file if isinstance(file, SchedulerFile) else read_schedulers(file)
        saved = Experiments(Database()).save_scheduling(file.named(""))
    parts = ("fleet", request.top and f"top-{request.top}", request.selector)
    name = f"{namespace or 'all'}/{'-'.join(part for part in parts if part)}"
    parameters = parameters_of(request, saved)
    with connected() as client:
        name = schedules.put(client, "fleet", name, timing, parameters)
    loads = f" --loads {request.saved.file}" if request.saved.file else ""
    text = f"{name} scheduled. It runs while `kubetrial serve{loads}` does."
    print_result({"name": name, "result": "scheduled"}, text, json=json)
