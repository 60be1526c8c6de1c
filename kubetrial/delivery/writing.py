"""Writing the results of one experiment or of many into a repository, and describing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kubetrial.delivery import tracking
from kubetrial.delivery.promotion import Promotion
from kubetrial.delivery.repository.proposal import Mismatch, Pair, Proposal, propose, propose_values
from kubetrial.delivery.repository.releases import Release, as_installed
from kubetrial.delivery.repository.source import Refusal
from kubetrial.delivery.staleness import refuse_if_stale
from kubetrial.errors import InputError
from kubetrial.redaction import shown_change
from kubetrial.report import as_markdown
from kubetrial.report.changes import Change
from kubetrial.report.helm_values import as_values
from kubetrial.report.units import with_unit
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.fields import as_text, at, describe, equal
from kubetrial.store import LOCAL
from kubetrial.store.deliveries import DeliveryRecord, WrittenFile


@dataclass(frozen=True)
class Written:
    """The files that were changed, and the text of a pull request for them."""

    files: Sequence[str]
    """From the folder that was written to. Empty if they had the settings already."""
    pull_request: str

    def to_object(self) -> Object:
        return {"files": list(self.files), "pullRequest": self.pull_request}


def write(
    promotions: Sequence[Promotion],
    folder: Path,
    warn: Callable[[str], None],
    show: Callable[[Written], None] = lambda written: None,
    *,
    values: Sequence[Path] = (),
    chart: Path | None = None,
    release: str | None = None,
) -> Written:
    """Writes them all, or raises and writes none. They must have run on one cluster.

    `show` is called first, so that no file changes if its pull request cannot be printed.
    """
    first, alone = promotions[0], len(promotions) == 1
    for each in promotions:
        name, patches = each.findings.record.name, each.rendered.patches
        if each.findings.record.cluster == LOCAL or not (patches or each.helm_values):
            raise InputError(f"{name} changes nothing in a cluster, so no file holds its settings")
        if each.helm_values and (patches or not alone):
            raise InputError(
                f"{name} sets Helm values, which are not written together with patches; "
                "print them with --format helm, and the patches with --format patch"
            )
    pairs: list[list[Pair]] = [[]]
    if first.helm_values:
        setup = first.chart_named(release)
        chart_name = Path(first.findings.experiment.directory, setup.task.helm_chart).resolve().name
        tuned = as_values(setup.helm_values)
        named = Release(setup.task.name, first.rendered.target_namespace)
        proposal = propose_values(tuned, named, chart_name, folder, values=values, chart=chart)
        deliveries = [tracking.delivery_of(first, None)]
    elif release:
        raise InputError("with --write, --release picks a setup task's chart; drop it")
    else:
        with first.connected() as api:
            for promotion in promotions:
                refuse_if_stale(api, promotion)
            pairs = [each.changed_objects(api) for each in promotions]
            everything = [pair for each in pairs for pair in each]
            installed = partial(as_installed, api)
            proposal = propose(everything, folder, values=values, chart=chart, installed=installed)
            for mismatch in proposal.mismatches:
                _refuse_unless_expected(mismatch, promotions)
            deliveries = [tracking.delivery_of(promotion, api) for promotion in promotions]
    for warning in proposal.warnings:
        warn(warning)
    written = Written(proposal.names, _pull_request(promotions, pairs, proposal))
    show(written)
    proposal.write()
    for delivery in deliveries:
        tracking.save(delivery, _files_of(delivery, proposal, deliveries))
    return written


def _refuse_unless_expected(mismatch: Mismatch, promotions: Sequence[Promotion]) -> None:
    """Files that are ahead of the cluster describe a version that was not tried."""
    ref, path, written, live = mismatch
    if path[-1] == "image":
        # Many pipelines fill in the image as they deploy, so the user may overrule this.
        if not promotions[0].is_named:
            raise Refusal(
                f"the files give {ref} the image {written}, but {live} was tried; deploy them and "
                "tune again or, if your pipeline sets the image, name the result with --trial"
            )
        return
    for promotion in promotions:
        earlier = promotion.earlier
        for pair in earlier.pairs if earlier else ():
            if Ref.of(pair[0]) == ref and any(equal(path, at(obj, path), written) for obj in pair):
                return  # It is our own earlier value, or the one that `--apply` has replaced.
    in_files, tried = shown_change(describe(path), as_text(written), as_text(live))
    raise Refusal(
        f"the files set {describe(path)} of {ref} to {in_files}, but the result is for {tried}; "
        "deploy them, and tune again"
    )


def _files_of(
    delivery: DeliveryRecord, proposal: Proposal, deliveries: Sequence[DeliveryRecord]
) -> list[WrittenFile]:
    """None if it shares one with another delivery, as the old text would take back both."""
    own = {change.path for change in proposal.files}
    if len(deliveries) > 1:
        own = proposal.files_for(Ref.of(after) for _, after in delivery.pairs)
        others = [pair for other in deliveries if other is not delivery for pair in other.pairs]
        if own & proposal.files_for(Ref.of(after) for _, after in others):
            return []
    files = []
    for name, change in zip(proposal.names, proposal.files, strict=True):
        if change.path in own and change.after is not None:
            before = None if change.before is None else change.before.decode()
            files.append(WrittenFile(name=name, before=before, after=change.after.decode()))
    return files


def _pull_request(
    promotions: Sequence[Promotion], pairs: Sequence[Sequence[Pair]], proposal: Proposal
) -> str:
    """It opens with each verdict: what was proven, under which load, and what was not covered."""

    def paragraph(text: str) -> str:
        return as_markdown([[text]])

    names = [promotion.findings.record.name for promotion in promotions]
    subject = ", ".join(names) if len(names) <= 3 else f"{len(names)} workloads"
    blocks = [f"# {paragraph(f'Tune {subject}')}"]
    savings = [promotion.findings.saving for promotion in promotions if promotion.is_proven]
    if len(promotions) > 1 and (total := sum(saving.mean for saving in savings if saving)) > 0:
        cost = promotions[0].findings.cost
        amount = with_unit(f"{total:,.2f}", (cost.unit or cost.shown_unit) if cost else "")
        blocks.append(paragraph(f"Together these save {amount} a month."))
    for name, promotion, changed in zip(names, promotions, pairs, strict=True):
        title = name if len(promotions) > 1 else ""
        verdict = replace(promotion.verdict, title=title, change=Change(changed))
        blocks += [verdict.as_markdown().strip(), paragraph(next(promotion.provenance()))]
    if proposal.names:
        checked = "Rendered after the edit, these files give those settings and no other change:"
        blocks += [checked, "\n".join(f"- {paragraph(name)}" for name in proposal.names)]
    blocks += (paragraph(f"Note: {warning}.") for warning in proposal.warnings)
    return "\n\n".join(blocks) + "\n"
