"""Writing the results of one experiment or of many into a repository, and describing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kubetrial.delivery.promotion import Promotion
from kubetrial.delivery.repository.proposal import Pair, Proposal, propose, propose_values
from kubetrial.delivery.repository.releases import Release, as_installed
from kubetrial.errors import InputError
from kubetrial.report import as_markdown
from kubetrial.report.changes import changed_fields
from kubetrial.report.helm_values import as_values
from kubetrial.spec.objects import Object
from kubetrial.store import LOCAL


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
    elif release:
        raise InputError("with --write, --release picks a setup task's chart; drop it")
    else:
        with first.connected() as api:
            pairs = [each.changed_objects(api) for each in promotions]
            everything = [pair for each in pairs for pair in each]
            installed = partial(as_installed, api)
            proposal = propose(everything, folder, values=values, chart=chart, installed=installed)
    for warning in proposal.warnings:
        warn(warning)
    written = Written(proposal.names, _pull_request(promotions, pairs, proposal))
    show(written)
    proposal.write()
    return written


def _pull_request(
    promotions: Sequence[Promotion], pairs: Sequence[Sequence[Pair]], proposal: Proposal
) -> str:
    def paragraph(text: str) -> str:
        return as_markdown([[text]])

    names = [each.findings.record.name for each in promotions]
    subject = ", ".join(names) if len(names) <= 3 else f"{len(names)} workloads"
    blocks = [f"# {paragraph(f'Tune {subject}')}"]
    savings = [each.findings.saving for each in promotions if _is_recommended(each)]
    if len(promotions) > 1 and (total := sum(each.mean for each in savings if each)) > 0:
        blocks.append(f"Together these save {total:,.2f} a month.")
    for name, promotion, changed in zip(names, promotions, pairs, strict=True):
        blocks += [f"## {paragraph(name)}"] if len(promotions) > 1 else []
        origin, verdict = promotion.provenance()
        evidence = promotion.findings.verdict.as_markdown().strip()
        blocks.append(evidence if _is_recommended(promotion) else paragraph(verdict))
        if rows := [row for pair in changed for row in changed_fields(*pair)]:
            blocks.append(as_markdown([["object", "field", "was", "now"], *rows]))
        blocks.append(paragraph(origin))
    if proposal.names:
        checked = "Rendered after the edit, these files give those settings and no other change:"
        blocks += [checked, "\n".join(f"- {paragraph(name)}" for name in proposal.names)]
    blocks += (paragraph(f"Note: {warning}.") for warning in proposal.warnings)
    return "\n\n".join(blocks) + "\n"


def _is_recommended(promotion: Promotion) -> bool:
    best = promotion.findings.recommendation
    return bool(best and best.assignments == promotion.trial.assignments)
