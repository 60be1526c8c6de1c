"""Commands that run an experiment or apply a file, or say what that would do."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from kubetrial.cli import hosting
from kubetrial.cli.files import read
from kubetrial.cli.options import (
    ANY_LOCATION,
    DEFAULT_HOSTING,
    DEFAULT_RUN,
    File,
    HostingOptions,
    Json,
    Location,
    Name,
    RunOptions,
    Strict,
)
from kubetrial.cli.output import print_done, print_result, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.waiting import Stop

if TYPE_CHECKING:
    from kubetrial.cli.progress import ProgressPrinter
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.hosting.run import HostingRun
    from kubetrial.report import Findings


def demo(*, json: Json = False) -> None:
    """Tune a small program on this machine. It never touches a cluster."""
    file = Path(__file__).parent / "demo" / "experiment.yaml"
    say(f"Tuning how a program loads rows into SQLite, as described in {file}")
    execute(_checked(str(file), Location(local=True), RunOptions(new=True), strict=True), json)


def run(
    file: File,
    /,
    *,
    where: Location = ANY_LOCATION,
    options: RunOptions = DEFAULT_RUN,
    json: Json = False,
    strict: Strict = False,
) -> None:
    """Run an experiment to its budget. Running it again resumes."""
    execute(_checked(file, where, options, strict), json)


def plan(
    file: File,
    /,
    *,
    where: Location = ANY_LOCATION,
    options: RunOptions = DEFAULT_RUN,
    rollout: HostingOptions = DEFAULT_HOSTING,
    json: Json = False,
    strict: Strict = False,
) -> None:
    """Show what would be created, patched or deleted, and check that it can be."""
    proposal = _checked_either(file, where, options, rollout, strict).changes
    assert proposal, "a file that has been checked has a plan"
    say(f"On {proposal.where}")
    for warning in proposal.warnings:
        warn(warning)
    print_result(proposal.actions, "\n".join(map(str, proposal.actions)), json=json)


def apply(
    file: File,
    /,
    *,
    where: Location = ANY_LOCATION,
    options: RunOptions = DEFAULT_RUN,
    rollout: HostingOptions = DEFAULT_HOSTING,
    json: Json = False,
    strict: Strict = False,
) -> None:
    """Enforce a file: roll out a HostingDeployment, or run an experiment or change its run."""
    from kubetrial.experiments.plan import RunPlan

    checked = _checked_either(file, where, options, rollout, strict)
    if not isinstance(checked, RunPlan):
        hosting.execute(checked, json)
    elif checked.hand_to_live_run():
        name = checked.identity.name
        text = f"{name} is running, and now follows {file}"
        print_result({"name": name, "result": "changed"}, text, json=json)
    else:
        execute(checked, json)


def resume(name: Name, /, *, where: Location = ANY_LOCATION, json: Json = False) -> None:
    """Go on after a pause. If no run is live, this becomes the run."""
    from kubetrial.experiments.operations import lookup
    from kubetrial.experiments.operations.experiment import ManagedExperiment
    from kubetrial.experiments.plan import RunPlan

    subject = lookup.managed(name, **asdict(where))
    if not subject.resume():
        print_done(name, "resumed", json=json)
    elif isinstance(subject, ManagedExperiment):
        execute(RunPlan(subject.request()), json)
    else:
        hosting.enforce(subject, json)


def _checked(file: str, where: Location, options: RunOptions, strict: bool) -> "RunPlan":
    experiment = read(file, strict)
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.request import Request

    return RunPlan(Request(experiment, **asdict(where), **asdict(options)))


def _checked_either(
    file: str, where: Location, options: RunOptions, rollout: HostingOptions, strict: bool
) -> "RunPlan | HostingRun":
    from kubetrial.files import Reading, read_either

    reading = read_either(file if file == "-" else Path(file), strict=strict)
    if not isinstance(reading, Reading):
        return hosting.checked(reading, where, options, rollout)
    if rollout != DEFAULT_HOSTING:
        raise InputError(
            "--target, --retry, --adopt and --delete-old-endpoints are for a HostingDeployment; "
            f"{file} is an experiment"
        )
    for warning in reading.warnings:
        warn(warning)
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.request import Request

    return RunPlan(Request(reading.experiment, **asdict(where), **asdict(options)))


@contextmanager
def in_terminal(plan: "RunPlan") -> Iterator[tuple[Stop, "ProgressPrinter"]]:
    """Show a run's progress on standard error, and have Ctrl-C stop it and say what is left."""
    from kubetrial.cli.progress import ProgressPrinter

    progress, stop = ProgressPrinter(), Stop()
    interrupted = stop_on_signals(plan.identity.name, stop)
    try:
        with progress.showing():
            yield stop, progress
    except Stopped:
        if not interrupted:
            raise
        say(_after_interrupt(plan))
        raise KeyboardInterrupt from None


def execute(plan: "RunPlan", json: bool = False) -> None:
    """Run the experiment and print what it found."""
    plan.refuse_if_live()
    start_prefect()
    from kubetrial.experiments.operations.results import latest_findings
    from kubetrial.flows import run_experiment

    with in_terminal(plan) as (stop, progress):
        run_experiment.start(plan, stop, progress)
    print_findings(latest_findings(plan.database, plan.identity), json)


def print_findings(findings: "Findings", json: bool) -> None:
    """As JSON, this is what `report --json` prints. It raises if the run has failed."""
    from kubetrial.store import ExperimentPhase

    verdict, record = findings.verdict, findings.record
    failed = record.phase == ExperimentPhase.FAILED
    scope = [f"{heading}: {' '.join(sentences)}" for heading, sentences in verdict.scope.items()]
    answer = (verdict.comparison, *scope, verdict.summary, verdict.saving)
    print_result(
        findings,
        verdict.usage,
        verdict.runs,
        *(answer if findings.recommendation else ()),
        f"{record.phase}. {record.message}" if record.message and not failed else "",
        json=json,
    )
    if failed:
        raise KubetrialError(f"{record.message} See `kubetrial trials {record.name}`.")


def _after_interrupt(checked: "RunPlan") -> str:
    """What is left comes from the journal, as the run may have been stopped at any point."""
    from kubetrial.store import Journal

    if not (left := Journal.read_all(checked.database, checked.identity.subject)):
        return "Stopped, with nothing left behind. Run it again to resume."
    listed = "".join(
        f"\n  {entry.ref} ({'patched' if entry.kind == 'patch' else 'created'})" for entry in left
    )
    return (
        f"Stopped, with these changes not undone:{listed}\nRun it again to resume, "
        f"or run `kubetrial destroy {checked.identity.name}` to undo them."
    )


def stop_on_signals(name: str, stop: Stop) -> list[int]:
    """The first Ctrl-C asks the run to stop, so that no exception lands amid a write."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            say(f"Not restored. Run it again, or run `kubetrial destroy {name}`.")
            os._exit(130)
        received.append(number)
        stop.set("interrupted")

    signal.signal(signal.SIGINT, handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, handle)
    return received
