"""The command that turns a result into a change."""

import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from kubetrial.cli.options import ANY_LOCATION, Json, Location
from kubetrial.cli.output import agreed, plain, print_json, print_text, say, warn
from kubetrial.cli.results import NameOrFleet, Round
from kubetrial.errors import InputError, KubetrialError, Stopped

if TYPE_CHECKING:
    from kubetrial.delivery.applying import Terminal
    from kubetrial.delivery.promotion import Promotion
    from kubetrial.delivery.writing import Written

_LONGEST_GUARD = 24 * 3600


def promote(
    name: NameOrFleet = None,
    /,
    *,
    write: Annotated[
        Path | None,
        Parameter(help="Edit the manifests, Kustomize overlay or Helm values in this folder."),
    ] = None,
    values: Annotated[
        tuple[Path, ...],
        Parameter(help="With --write: the Helm values, in Helm's order. The last one is edited."),
    ] = (),
    chart: Annotated[
        Path | None, Parameter(help="The Helm chart's folder, if it cannot be found.")
    ] = None,
    skip: Annotated[
        tuple[str, ...], Parameter(help="With no name: leave this workload out. Repeatable.")
    ] = (),
    trial: Annotated[int | None, Parameter(help="This trial, even if it is not proven.")] = None,
    format: Annotated[
        Literal["patch", "kustomize", "helm"] | None,
        Parameter(help="Print a file of patches, a Kustomize Component, or Helm values."),
    ] = None,
    release: Annotated[
        str | None, Parameter(help="The Helm release or setup task, of several.")
    ] = None,
    json: Json = False,
    apply: Annotated[
        bool, Parameter(help="Change the live objects, after showing the diff and asking.")
    ] = False,
    guard: Annotated[
        str | None,
        Parameter(name="--for", help="With --apply: how long to guard the new pods (default 1m)."),
    ] = None,
    revert: Annotated[
        bool, Parameter(help="With --write or --apply: put back what was last promoted.")
    ] = False,
    to: Annotated[
        str | None, Parameter(help="With --apply or --write: this namespace, not the experiment's.")
    ] = None,
    yes: Annotated[bool, Parameter(name=("--yes", "-y"), help="With --apply: do not ask.")] = False,
    round: Round = None,
    where: Location = ANY_LOCATION,
) -> None:
    """Write the recommendation into your files, print it as a patch or Helm values, or apply it."""
    if (yes or (to and not write)) and not apply:
        raise InputError("--to and --yes go with --apply; add that, or drop them")
    if write and (apply or format):
        raise InputError("give only one of --write, --apply and --format")
    if not write and apply + json + bool(format or release) > 1:
        raise InputError("give only one of --apply, --json, and --format or --release")
    if not write and (values or (chart and format != "helm")):
        raise InputError("--values goes with --write, and --chart with that or --format helm")
    if guard and (revert or not apply):
        raise InputError("--for goes with --apply, and not with --revert; drop it")
    if name is None:
        if not write or any((values, chart, trial, release, to, round, revert)):
            raise InputError(
                "name an experiment; with no name, only --write DIR works, for a whole fleet run"
            )
        return _write_fleet(write, skip, where, json)
    if skip:
        raise InputError("--skip is for a whole fleet run; drop it, or the name")
    if revert:
        if not (write or apply) or any((trial, release, to, round)):
            raise InputError(
                "--revert takes back what was last promoted, so give it just --write DIR or --apply"
            )
        return _revert(name, where, write, values, chart, yes=yes, json=json)
    guard_seconds = _seconds(guard or "1m")
    from kubetrial.delivery.promotion import Promotion
    from kubetrial.experiments.operations.results import findings_of

    promotion = Promotion.of(findings_of(name, round_=round, **asdict(where)), trial, to, warn)
    if write:
        from kubetrial.delivery import writing

        show = partial(_print_pull_request, promotion.to_object() if json else None)
        done = writing.write(
            [promotion], write, warn, show, values=values, chart=chart, release=release
        )
        return _say_written(write, done.files, f"`kubetrial verify {name}` follows it from there.")
    if apply:
        return _apply(promotion, guard_seconds, yes=yes)
    from kubetrial.delivery import printing

    text = "" if json else printing.as_text(promotion, format, release, chart)
    printing.follow(promotion)
    return print_json(promotion.to_object()) if json else print_text(plain(text), end="")


def _apply(promotion: "Promotion", guard_seconds: float, *, yes: bool) -> None:
    from kubetrial.delivery import applying

    with _terminal(yes=yes) as terminal:
        changed = applying.apply(promotion, terminal, guard_seconds)
    if changed:
        print_text("Applied. Commit the change too, or your next deploy will undo it; see --write.")
    else:
        print_text("The cluster already has these settings.")


def _revert(
    name: str,
    where: Location,
    folder: Path | None,
    values: Sequence[Path],
    chart: Path | None,
    *,
    yes: bool,
    json: bool,
) -> None:
    from kubetrial.delivery import applying, reverting

    delivery = reverting.promoted(name, **asdict(where))
    if folder:
        show = partial(_print_pull_request, {"trial": delivery.trial} if json else None)
        done = reverting.revert(delivery, folder, show, values=values, chart=chart)
        return _say_written(folder, done.files)
    with _terminal(yes=yes) as terminal:
        changed = applying.take_back(delivery, terminal)
    if changed:
        return print_text("Reverted. Revert your files too, with --revert --write.")
    return print_text("The cluster already has the old settings.")


@contextmanager
def _terminal(*, yes: bool) -> Iterator["Terminal"]:
    """Once the user has agreed, a signal only asks to stop, so that the old values go back."""
    from kubetrial.delivery.applying import Terminal
    from kubetrial.waiting import Stop

    stop, handlers = Stop(), {}

    def interrupt(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait
        stop.set("interrupted")

    def agree(diff: str) -> None:
        print_text(plain(diff))
        if not (yes or agreed("Apply this?")):
            raise KubetrialError("nothing was changed; answer y, or pass --yes")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                handlers[number] = signal.signal(number, interrupt)

    try:
        yield Terminal(agree, say, stop)
    except Stopped:
        say("Stopped, and the old values were put back.")
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _seconds(duration: str) -> float:
    from kubetrial.spec.base import parse_duration

    with suppress(ValueError):
        if 0 <= (seconds := parse_duration(duration)) <= _LONGEST_GUARD:
            return seconds
    raise InputError(f"--for takes a time of up to 24h, such as 90s or 10m, not {duration!r}")


def _write_fleet(folder: Path, skip: Sequence[str], where: Location, json: bool) -> None:
    """Write what the last fleet run has proven, all of it or none."""
    from kubetrial.delivery import writing
    from kubetrial.delivery.promotion import Promotion
    from kubetrial.experiments.fleet.report import FleetReport

    total = FleetReport.latest(**asdict(where))
    names = {name for each in total.workloads for name in (each.name, each.member.ref.name)}
    if unknown := [name for name in skip if name not in names]:
        listed = ", ".join(each.name for each in total.workloads[:10])
        raise InputError(f"--skip {unknown[0]}: the fleet run has no such workload, but {listed}")
    promotions = []
    for each in total.workloads:
        if each.name in skip or each.member.ref.name in skip:
            continue
        if each.savings.tune_again:
            warn(f"{each.name} is left out, and needs tuning again: {each.savings.tune_again}")
        elif each.proven and each.findings:
            promotions.append(Promotion.of(each.findings, None, None, warn))
        elif each.member.state != "skipped":
            warn(f"{each.name} is left out: {each.detail or each.member.state}")
    if not promotions:
        raise KubetrialError("the fleet run has no proven gain to write; see `kubetrial report`")
    details = {"workloads": [_named(each) for each in promotions]} if json else None
    try:
        done = writing.write(promotions, folder, warn, partial(_print_pull_request, details))
    except InputError as error:
        raise InputError(
            f"{error}\nNothing was written. Leave that workload out with --skip NAME, "
            "and promote it by its name."
        ) from error
    _say_written(folder, done.files)


def _print_pull_request(details: Mapping[str, object] | None, written: "Written") -> None:
    """As JSON if there are `details` to go with it."""
    with suppress(BrokenPipeError):  # the files are wanted even if `head` has had enough
        if details is None:
            print_text(plain(written.pull_request), end="")
        else:
            print_json({**details, **written.to_object()})


def _named(promotion: "Promotion") -> dict[str, object]:
    record = promotion.findings.record
    return {"namespace": record.namespace, "name": record.name} | promotion.to_object()


def _say_written(folder: Path, files: Sequence[str], then: str = "") -> None:
    wrote = ", ".join(str(folder / file) for file in files)
    say(
        f"Wrote {wrote}. Review and commit. {then}".strip()
        if wrote
        else "The files have these settings."
    )
