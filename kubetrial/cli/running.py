"""Commands that run an experiment or apply a file, or say what that would do."""

import os
import signal
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from kubetrial.cli import hosting
from kubetrial.cli.files import read
from kubetrial.cli.options import (
    ANYWHERE,
    AS_STORED,
    AS_USUAL,
    File,
    How,
    Json,
    Name,
    Rollout,
    Strict,
    Where,
)
from kubetrial.cli.output import plain, print_json, print_table, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.errors import InputError, KubetrialError, Stopped

if TYPE_CHECKING:
    from kubetrial.control.hosting.run import HostingRun
    from kubetrial.control.run import Run


def demo() -> None:
    """Tune a small program on this machine. It never touches a cluster."""
    file = Path(__file__).parents[1] / "demo" / "experiment.yaml"
    say(f"Tuning how a program loads rows into SQLite, as described in {file}")
    _execute(_checked(str(file), Where(local=True), How(new=True), strict=True))


def run(
    file: File, /, *, where: Where = ANYWHERE, how: How = AS_USUAL, strict: Strict = False
) -> None:
    """Run an experiment to its budget. Running it again resumes."""
    _execute(_checked(file, where, how, strict))


def plan(
    file: File,
    /,
    *,
    where: Where = ANYWHERE,
    how: How = AS_USUAL,
    rollout: Rollout = AS_STORED,
    json: Json = False,
    strict: Strict = False,
) -> None:
    """Show what would be created, patched or deleted, and check that it can be."""
    proposal = _checked_either(file, where, how, rollout, strict).plan
    assert proposal, "a file that has been checked has a plan"
    say(f"On {proposal.where}")
    for warning in proposal.warnings:
        warn(warning)
    if json:
        print_json(
            [{"action": a.action, **a.ref.to_object(), "note": a.note} for a in proposal.actions]
        )
    else:
        print(plain("\n".join(map(str, proposal.actions))))


def apply(
    file: File,
    /,
    *,
    where: Where = ANYWHERE,
    how: How = AS_USUAL,
    rollout: Rollout = AS_STORED,
    strict: Strict = False,
) -> None:
    """Enforce a file: roll out a HostingDeployment, or run an experiment or change its run."""
    from kubetrial.control.run import Run

    checked = _checked_either(file, where, how, rollout, strict)
    if not isinstance(checked, Run):
        hosting.execute(checked)
    elif checked.hand_to_live_run():
        print(f"{checked.identity.name} is running, and now follows {file}")
    else:
        _execute(checked)


def resume(name: Name, /, *, where: Where = ANYWHERE) -> None:
    """Go on after a pause. If no run is live, this becomes the run."""
    from kubetrial.control import verbs
    from kubetrial.control.experiment import ManagedExperiment
    from kubetrial.control.run import Run

    subject = verbs.managed(name, **asdict(where))
    if not subject.resume():
        print(f"{name} resumed")
    elif isinstance(subject, ManagedExperiment):
        _execute(Run(subject.request()))
    else:
        hosting.enforce(subject)


def _checked(file: str, where: Where, how: How, strict: bool) -> "Run":
    experiment = read(file, strict)
    from kubetrial.control.request import Request
    from kubetrial.control.run import Run

    return Run(Request(experiment, **asdict(where), **asdict(how)))


def _checked_either(
    file: str, where: Where, how: How, rollout: Rollout, strict: bool
) -> "Run | HostingRun":
    from kubetrial.reader import Reading, read_either

    reading = read_either(file if file == "-" else Path(file), strict=strict)
    if not isinstance(reading, Reading):
        return hosting.checked(reading, where, how, rollout)
    if rollout != AS_STORED:
        raise InputError(
            f"--target and --retry are for a HostingDeployment, and {file} is an experiment"
        )
    for warning in reading.warnings:
        warn(warning)
    from kubetrial.control.request import Request
    from kubetrial.control.run import Run

    return Run(Request(reading.experiment, **asdict(where), **asdict(how)))


def _execute(checked: "Run") -> None:
    checked.refuse_if_live()
    start_prefect()
    from kubetrial.cli.progress import Progress
    from kubetrial.flows import run_experiment
    from kubetrial.report import comparison

    progress, interrupted = Progress(), _stop_on_signals(checked)
    checked.sinks.append(progress)
    try:
        with progress.showing():
            result = run_experiment.start(checked)
    except Stopped:
        if not interrupted:
            raise
        say("Stopped, with nothing left behind. Run it again to resume.")
        raise KeyboardInterrupt from None
    if best := result.recommendation:
        print_table(comparison(checked.record.definition, best))
        print(f"\n{plain(best.summary)}")
    if result.phase == "Failed":
        raise KubetrialError(f"{result.message} See `kubetrial trials {result.name}`.")
    if result.message:
        print(f"{result.phase}. {plain(result.message)}")


def _stop_on_signals(checked: "Run") -> list[int]:
    """The first Ctrl-C asks the run to stop, so that no exception lands amid a write."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            say(f"Not restored. Run it again, or run `kubetrial destroy {checked.identity.name}`.")
            os._exit(130)
        received.append(number)
        checked.stop.set("interrupted")

    signal.signal(signal.SIGINT, handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, handle)
    return received
