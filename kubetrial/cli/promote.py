"""The command that turns a result into a change."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from kubetrial.cli.options import ANY_LOCATION, Json, Location, Name
from kubetrial.cli.output import agreed, plain, print_json, say, warn
from kubetrial.cli.results import Round
from kubetrial.errors import InputError, KubetrialError


def promote(
    name: Name,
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
    from kubetrial.operations import writing
    from kubetrial.operations.promotion import Promotion
    from kubetrial.operations.results import findings_of

    promotion = Promotion.of(findings_of(name, round_=round, **asdict(where)), trial, to, warn)

    def agree(diff: str) -> None:
        print(plain(diff), flush=True)
        if not (yes or agreed("Apply this?")):
            raise KubetrialError("nothing was changed; answer y, or pass --yes")

    if write:
        done = writing.write([promotion], write, warn, values=values, chart=chart, release=release)
        if json:
            print_json(promotion.to_object() | done.to_object())
        else:
            print(plain(done.pull_request), end="")
        wrote = ", ".join(str(write / file) for file in done.files)
        say(f"Wrote {wrote}. Review and commit." if wrote else "The files have these settings.")
    elif json:
        print_json(promotion.to_object())
    elif not apply:
        print(plain(promotion.as_text(format, release, chart)), end="")
    elif promotion.apply(agree, say):
        print("Applied. Commit the change too, or your next deploy will undo it; see --write.")
    else:
        print("The cluster already has these settings.")
