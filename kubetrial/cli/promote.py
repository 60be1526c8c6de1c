"""The command that turns a result into a change."""

from dataclasses import asdict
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
    trial: Annotated[int | None, Parameter(help="This trial, not the recommendation.")] = None,
    format: Annotated[
        Literal["patch", "kustomize", "helm"] | None,
        Parameter(help="A file of patches, a Kustomize Component, or Helm values."),
    ] = None,
    release: Annotated[
        str | None, Parameter(help="The setup task whose Helm values to print, of several.")
    ] = None,
    json: Json = False,
    apply: Annotated[
        bool, Parameter(help="Change the live objects, after showing the diff and asking.")
    ] = False,
    to: Annotated[
        str | None, Parameter(help="With --apply: this namespace, not the experiment's.")
    ] = None,
    yes: Annotated[bool, Parameter(name=("--yes", "-y"), help="With --apply: do not ask.")] = False,
    round: Round = None,
    where: Location = ANY_LOCATION,
) -> None:
    """Print the recommendation as a Kustomize patch or Helm values, or apply it."""
    if (to or yes) and not apply:
        raise InputError("--to and --yes go with --apply; add that, or drop them")
    if apply + json + bool(format or release) > 1:
        raise InputError("give only one of --apply, --json, and --format or --release")
    from kubetrial.operations.promotion import Promotion
    from kubetrial.operations.results import findings_of

    promotion = Promotion.of(findings_of(name, round_=round, **asdict(where)), trial, to, warn)

    def agree(diff: str) -> None:
        print(plain(diff), flush=True)
        if not (yes or agreed("Apply this?")):
            raise KubetrialError("nothing was changed; answer y, or pass --yes")

    if json:
        print_json(promotion.to_object())
    elif not apply:
        print(plain(promotion.as_text(format, release)), end="")
    elif promotion.apply(agree, say):
        print("Applied. Commit the patch too, or your next deploy will undo it.")
    else:
        print("The cluster already has these settings.")
