"""A promotion as text to commit: patches, a Kustomize Component, Helm values or plain settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from kubetrial.delivery.json_patches import operations_between
from kubetrial.delivery.promotion import Promotion
from kubetrial.delivery.repository import proposal
from kubetrial.delivery.repository.releases import as_installed, release_of
from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.syntax import as_yaml
from kubetrial.files.templates import RenderedPatch
from kubetrial.report import kustomize
from kubetrial.report.helm_values import as_values
from kubetrial.spec.objects import Ref

Format = Literal["patch", "kustomize", "helm"]


def as_text(
    promotion: Promotion, form: Format | None, release: str | None, chart: Path | None = None
) -> str:
    if release and form not in (None, "helm"):
        raise InputError("--release is for Helm values; drop it, or --format")
    if (
        form == "helm"
        or release
        or (not form and promotion.helm_values and not _printable(promotion))
    ):
        body = _values(promotion, release, chart)
    elif form or promotion.rendered.patches:
        body = _patches(promotion, form)
    else:
        promotion.warn(
            "the experiment has no patches or Helm values, so these are just the settings"
        )
        body = as_yaml(promotion.trial.assignments)
    return "".join(f"# {' '.join(line.split())}\n" for line in promotion.provenance()) + body


def _printable(promotion: Promotion) -> list[RenderedPatch]:
    return [patch for patch in promotion.rendered.patches if patch.target.kind != "Secret"]


def _patches(promotion: Promotion, form: Format | None) -> str:
    for patch in promotion.rendered.patches:
        if patch.target.kind == "Secret":
            promotion.warn(f"the patch to {patch.target} is secret, so only --apply makes it")
    if not (patches := _printable(promotion)):
        raise InputError(f"{promotion.findings.record.name} has no patches to print")
    patches = _spelled_out(promotion, patches)
    if promotion.helm_values:
        promotion.warn("it has Helm values too, which --format helm prints")
    if form != "kustomize" and all(map(kustomize.stands_alone, patches)):
        return kustomize.as_patches(patches)
    if form == "patch":
        raise InputError(
            "a JSON patch, one with a selector, or one to a custom resource's lists needs "
            "--format kustomize"
        )
    return kustomize.as_component(patches, _names_in_files(promotion, patches))


def _spelled_out(promotion: Promotion, patches: list[RenderedPatch]) -> list[RenderedPatch]:
    """With JSON patches in place of those that Kustomize would merge otherwise than we did."""
    kinds = {
        patch.target.kind
        for patch in patches
        if patch.type == "strategic" and kustomize.needs_schema(patch)
    }
    if not kinds:
        return patches
    try:
        with promotion.connected() as api:
            pairs = promotion.changed_objects(api)
    except InputError as error:
        raise InputError(
            f"a patch to the lists of a {min(kinds)} is made from the live object: {error}"
        ) from error
    spelled_out = [patch for patch in patches if patch.target.kind not in kinds]
    for live, changed in pairs:
        operations = list(operations_between(live, changed))
        if live["kind"] in kinds and operations:
            spelled_out.append(RenderedPatch(Ref.of(live), None, "json", operations, None))
    return spelled_out


def _names_in_files(promotion: Promotion, patches: Sequence[RenderedPatch]) -> dict[Ref, list[str]]:
    """A Component is applied before `namePrefix`, and ignores a target that it cannot find."""
    targets = [patch.target for patch in patches if "-" in patch.target.name]
    if not targets:
        return {}
    found = {}
    try:
        with promotion.connected() as api:
            for ref in targets:
                neighbours = [obj["metadata"]["name"] for obj in api.find(ref)]
                found[ref] = kustomize.names_before_affixes(ref.name, neighbours)
    except KubetrialError as error:
        promotion.warn(f"the cluster could not be asked what else has such names: {error}")
    for ref in targets:
        if len(found.get(ref, ())) < len(kustomize.names_before_affixes(ref.name, ())):
            promotion.warn(
                f"if a namePrefix or nameSuffix made the name {ref.name}, this may patch "
                "nothing; check `kustomize build`, or use --write, which does"
            )
    return found


def _values(promotion: Promotion, name: str | None, chart: Path | None) -> str:
    if promotion.helm_values:
        if chart:
            raise InputError("the experiment sets the values itself; drop --chart")
        return as_yaml(as_values(promotion.chart_named(name).helm_values))
    problem = f"{promotion.findings.record.name} sets no Helm values"
    if not _printable(promotion):
        raise InputError(problem)
    try:
        with promotion.connected() as api:
            pairs = promotion.changed_objects(api)
            owners = [release_of(live) for live, _ in pairs]
            releases = {each.name: as_installed(api, each) for each in set(owners) if each}
    except InputError as error:
        raise InputError(f"{problem}, and its release cannot be looked up: {error}") from error
    if not releases:
        raise InputError(f"{problem}, and no Helm release owns what it patches")
    if name not in releases and (name or len(releases) > 1):
        raise InputError(f"choose a release with --release: {', '.join(sorted(releases))}")
    release = releases[name or next(iter(releases))]
    owned = [pair for pair, owner in zip(pairs, owners, strict=True) if owner == release]
    for live, _ in (pair for pair in pairs if pair not in owned):
        promotion.warn(f"{Ref.of(live)} is not part of release {release.name}, so it is left out")
    return proposal.values_for(owned, release, chart)


def follow(promotion: Promotion) -> None:
    """Check a result that names its workload against the cluster, and record it for `verify`.

    Printing works offline too, so a cluster that cannot be reached is only warned of.
    """
    if not (promotion.findings.experiment.spec.scope.digest and promotion.rendered.patches):
        return
    from kubetrial.delivery import staleness, tracking  # slow to import

    try:
        with promotion.connected() as api:
            staleness.refuse_if_stale(api, promotion)
            if not _would_replace_a_real_promotion(promotion):
                tracking.save(tracking.delivery_of(promotion, api))
    except staleness.OutOfDate:
        raise
    except KubetrialError as error:
        promotion.warn(f"cannot tell whether the workload is still the one that was tried: {error}")


def _would_replace_a_real_promotion(promotion: Promotion) -> bool:
    """A trial may be printed just for a look, which must not cost an earlier one its way back."""
    earlier = promotion.earlier
    if earlier is None or not (earlier.files or earlier.standing.arrived_at):
        return False
    return promotion.is_named or promotion.earlier_in_round is not None
