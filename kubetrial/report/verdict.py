"""The answer, its evidence, and what that does and does not cover. Every output prints this."""

from dataclasses import dataclass, field

from kubetrial.report.changes import Change
from kubetrial.report.tables import as_markdown
from kubetrial.spec import Assignments
from kubetrial.spec.objects import Object

Table = list[list[str]]
"""Rows of text, header first. With nothing to show, it has no header either."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What a run has shown, for the terminal, a pull request, a page or a script to lay out."""

    outcome: str
    """A few fixed words, such as `proven gain`, or for a given change `holds`."""
    proven: bool = False
    """Whether the settings differ from today's, and every bound was shown to hold for them."""
    summary: str
    """The outcome in a sentence or two, with the reason if nothing was proven."""
    title: str = ""
    """A heading for a pull request."""
    settings: Assignments = field(default_factory=dict)
    """The settings to use."""
    change: Change | None = None
    """The fields that differ, where the live objects are at hand."""
    saving: str = ""
    """A sentence on the saving, with its currency."""
    conditions: tuple[str, ...] = ()
    """Sentences on the load, the bounds, the prices and the surroundings of the runs."""
    evidence: tuple[str, ...] = ()
    """Sentences on what was seen of production."""
    capacity: tuple[str, ...] = ()
    """Sentences on how much load the settings bear."""
    gaps: tuple[str, ...] = ()
    """Sentences on what is not covered."""
    further: tuple[str, ...] = ()
    """Sentences on what more could be saved, and how to prove it."""
    comparison: Table = field(default_factory=list)
    """The settings and their metrics beside the baseline's."""
    basis: str = ""
    """Says which runs those figures rest on."""
    usage: Table = field(default_factory=list)
    """What the baseline and the answer used of what they requested."""
    runs: Table = field(default_factory=list)
    """Every run that the answer rests on."""

    @property
    def scope(self) -> dict[str, tuple[str, ...]]:
        """The lists of sentences that are not empty, by their headings."""
        lists = {
            "Conditions": self.conditions,
            "Evidence": self.evidence,
            "Capacity": self.capacity,
            "Not covered": self.gaps,
            "More to save": self.further,
        }
        return {heading: sentences for heading, sentences in lists.items() if sentences}

    def as_markdown(self) -> str:
        """For the description of a pull request."""
        blocks = [f"## {_paragraph(self.title)}"] if self.title else []
        blocks += [_paragraph(self.summary), _paragraph(self.saving)]
        blocks.append(_table(self.change.table if self.change else []))
        for heading, sentences in self.scope.items():
            blocks.append(f"**{heading}**")
            blocks.append("\n".join(f"- {_paragraph(sentence)}" for sentence in sentences))
        blocks += [_table(self.comparison), _paragraph(self.basis)]
        blocks += [_table(self.usage), _table(self.runs)]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def to_object(self) -> Object:
        return {
            "outcome": self.outcome,
            "proven": self.proven,
            "summary": self.summary,
            "conditions": list(self.conditions),
            "evidence": list(self.evidence),
            "capacity": list(self.capacity),
            "gaps": list(self.gaps),
            "further": list(self.further),
        }


def _paragraph(text: str) -> str:
    return as_markdown([[text]])


def _table(rows: Table) -> str:
    return as_markdown(rows) if rows else ""
