"""What a check's runs showed, for a pull request and for a script."""

from dataclasses import dataclass

from kubetrial.experiments.checking.change import ProposedChange
from kubetrial.experiments.checking.experiment import PROPOSED, trial_limits
from kubetrial.report import Findings, as_markdown, number
from kubetrial.report.changes import changed_fields
from kubetrial.report.headline import headline_of
from kubetrial.report.units import labelled
from kubetrial.spec.objects import Object
from kubetrial.store import TrialRecord

_FIELDS = ("object", "field", "was", "now")


@dataclass(frozen=True)
class CheckVerdict:
    """Says whether a change held, why not, and on what evidence."""

    change: ProposedChange
    findings: Findings
    conditions: str
    """A sentence on the load and the bounds."""
    warnings: list[str]

    @property
    def holds(self) -> bool:
        best = self.findings.recommendation
        return bool(best and best.confidence and best.assignments == PROPOSED)

    @property
    def outcome(self) -> str:
        """To follow "the change". Where no run of it went wrong, it may yet be sound."""
        failed = any(t.reason and t.counts for t in self._own_runs)
        return "holds" if self.holds else "does not hold" if failed else "could not be proven"

    @property
    def reason(self) -> str:
        """The proof's own words, and those of the last run that went wrong."""
        best = self.findings.recommendation
        if self.holds and best:
            return best.summary
        own = self._own_runs or self.findings.trials
        said = [self.findings.record.message or (best.summary if best else "")]
        said += [f"Run {t.number}: {_trouble(t).rstrip('.')}." for t in own if t.reason][-1:]
        return " ".join(filter(None, said))

    def as_markdown(self) -> str:
        ref = self.change.found.ref
        title = f"The change to {ref} {self.outcome}"
        saving = headline_of(self.findings).saving if self.holds else ""
        blocks = [
            [[self.reason]],
            [[saving and f"{saving}."]],
            [list(_FIELDS), *self._changes],
            [[self.conditions]],
            self._runs(),
            *([[f"Note: {note}."]] for note in self._notes),
        ]
        parts = [as_markdown(block) for block in blocks if any(block[0])]
        return "\n\n".join([f"## {as_markdown([[title]])}", *parts]) + "\n"

    def to_object(self) -> Object:
        return self.findings.to_object() | {
            "holds": self.holds,
            "reason": self.reason,
            "changes": [dict(zip(_FIELDS, row, strict=True)) for row in self._changes],
            "warnings": self._notes,
            "pullRequest": self.as_markdown(),
        }

    @property
    def _own_runs(self) -> list[TrialRecord]:
        return [trial for trial in self.findings.trials if trial.assignments == PROPOSED]

    @property
    def _changes(self) -> list[list[str]]:
        return [row for pair in self.change.pairs for row in changed_fields(*pair)]

    @property
    def _notes(self) -> list[str]:
        held = [
            f"the runs limited {f'container {name}' if name else 'the pod'} to {limit} of "
            f"{resource}, as it would otherwise borrow from an idle node what it no longer requests"
            for name, limits in trial_limits(self.change).items()
            for resource, limit in limits.items()
        ]
        return [*self.warnings, *held]

    def _runs(self) -> list[list[str]]:
        units = self.findings.units.metrics
        rows = [["run", "settings", *(labelled(*pair) for pair in units.items()), "note"]]
        for trial in self.findings.trials:
            values = (number(trial.measured.get(name)) for name in units)
            settings = str(trial.assignments["settings"])
            rows.append([str(trial.number), settings, *values, _trouble(trial)])
        return rows


def _trouble(trial: TrialRecord) -> str:
    return ": ".join(filter(None, (trial.reason, trial.message)))
