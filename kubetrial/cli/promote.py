"""The command that turns a result into a change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from kubetrial.cli.options import ANY_LOCATION, Json, Location
from kubetrial.cli.output import agreed, plain, print_json, print_text, say, warn
from kubetrial.cli.results import NameOrFleet, Round
from kubetrial.errors import InputError, KubetrialError

if TYPE_CHECKING:
    from kubetrial.delivery.promotion import Promotion
    from kubetrial.delivery.writing import Written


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
    trial: Annotated[int | None, Parameter(help="This trial, not the recommendation.")] = None,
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
    if name is None:
        if not write or any((values, chart, trial, release, to, round)):
            raise InputError(
                "name an experiment; with no name, only --write DIR works, for a whole fleet run"
            )
        return _write_fleet(write, skip, where, json)
    if skip:
        raise InputError("--skip is for a whole fleet run; drop it, or the name")
    from kubetrial.delivery import writing
    from kubetrial.delivery.promotion import Promotion
    from kubetrial.experiments.operations.results import findings_of

    promotion = Promotion.of(findings_of(name, round_=round, **asdict(where)), trial, to, warn)

    def agree(diff: str) -> None:
        print_text(plain(diff))
        if not (yes or agreed("Apply this?")):
            raise KubetrialError("nothing was changed; answer y, or pass --yes")

    if write:
        show = partial(_print_pull_request, promotion.to_object() if json else None)
        done = writing.write(
            [promotion], write, warn, show, values=values, chart=chart, release=release
        )
        _say_written(write, done.files)
    elif json:
        print_json(promotion.to_object())
    elif not apply:
        print_text(plain(promotion.as_text(format, release, chart)), end="")
    elif promotion.apply(agree, say):
        print_text("Applied. Commit the change too, or your next deploy will undo it; see --write.")
    else:
        print_text("The cluster already has these settings.")
    return None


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
        if each.proven and each.findings:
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


def _say_written(folder: Path, files: Sequence[str]) -> None:
    wrote = ", ".join(str(folder / file) for file in files)
    say(f"Wrote {wrote}. Review and commit." if wrote else "The files have these settings.")
