"""What a fleet run has proven, added up: as a table, as Markdown, as a page and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from kubetrial.errors import InputError
from kubetrial.experiments.operations.savings import STAGES, Savings, total
from kubetrial.experiments.request import cluster_of
from kubetrial.report import Findings, Result, as_markdown, number
from kubetrial.report.html import render_page
from kubetrial.report.units import with_unit
from kubetrial.spec.cost import Prices
from kubetrial.spec.objects import Object
from kubetrial.store import Database, Experiments, Trials
from kubetrial.store.deliveries import Deliveries
from kubetrial.store.fleets import FleetMember, FleetRecord, Fleets


@dataclass(frozen=True)
class WorkloadOutcome:
    """One workload of a fleet run, with what its experiment has found."""

    member: FleetMember
    findings: Findings | None
    savings: Savings = field(default_factory=Savings)
    """What has become of its result since it was promoted."""

    @property
    def name(self) -> str:
        return f"{self.member.ref.kind.lower()}/{self.member.ref.name}"

    @property
    def proven(self) -> bool:
        best = self.findings and self.findings.recommendation
        return bool(best and best.verdict == "proven gain")

    @property
    def saving(self) -> float:
        """A month's, if it is proven. A Job's cost is not a month's, so it has none."""
        saving = self.findings.saving if self.findings and self.proven else None
        return saving.mean if saving else 0.0

    @property
    def detail(self) -> str:
        """The settings that change, or else why none do."""
        findings = self.findings
        if self.member.message or not findings:
            return self.member.message
        if not (self.proven and findings.recommendation):
            return " ".join((findings.verdict.summary, *findings.verdict.further))
        today, units = findings.experiment.baseline or {}, findings.units.parameters
        return ", ".join(
            f"{name} {number(today[name])} to {with_unit(number(value), units[name])}"
            for name, value in findings.recommendation.assignments.items()
            if value != today[name]
        )

    def to_object(self) -> Object:
        member = self.member
        return {
            "namespace": member.ref.namespace,
            "kind": member.ref.kind,
            "name": member.ref.name,
            "state": member.state,
            "reason": member.message or None,
            "estimatedSaving": round(member.estimated_saving, 2),
            "proven": self.proven,
            "provenSaving": round(self.saving, 2),
            "savings": self.savings.to_object() | {"estimated": round(member.estimated_saving, 2)},
            "warnings": list(member.warnings),
            "experiment": self.findings and self.findings.to_object(),
        }


@dataclass(frozen=True)
class FleetReport:
    """The outcome of each workload of a fleet run, and their total proven saving."""

    record: FleetRecord
    workloads: Sequence[WorkloadOutcome]

    @classmethod
    def of(cls, database: Database, record: FleetRecord) -> Self:
        def outcome(member: FleetMember) -> WorkloadOutcome:
            if member.experiment_id is None:
                return WorkloadOutcome(member, None)
            # SQLite gives a purged round's id to the next one.
            where = {"cluster": record.cluster, "namespace": member.ref.namespace}
            rounds = Experiments(database).matching(id=member.experiment_id, **where)
            if not (rounds and member.ref.name.startswith(rounds[0].name)):
                return WorkloadOutcome(member.but(message="its results have been purged"), None)
            trials = Trials(database, rounds[0].id).all()
            best = Result(rounds[0], trials).recommendation
            findings = Findings(rounds[0], trials, best)
            delivery = Deliveries(database).get(rounds[0].identity)
            savings = Savings.of(findings, delivery, member.estimated_saving)
            return WorkloadOutcome(member, findings, savings)

        return cls(record, [outcome(member) for member in record.members])

    @classmethod
    def latest(cls, *, namespace: str | None, context: str | None, local: bool) -> Self:
        """Of the last fleet run there. With a namespace, just of the workloads in it."""
        database, cluster = Database(), cluster_of(context, local)
        for record in reversed(Fleets(database).all()):
            members = tuple(m for m in record.members if namespace in (None, m.ref.namespace))
            if members and cluster in (None, record.cluster):
                return cls.of(database, record.but(members=members))
        raise InputError(
            f"the store {database} has no such fleet run; name an experiment, "
            "or run `kubetrial tune --top 3` first"
        )

    @property
    def proven_saving(self) -> float:
        return sum(each.saving for each in self.workloads)

    def saving_at(self, stage: str) -> float:
        return total((each.savings for each in self.workloads), stage)

    def in_state(self, state: str) -> list[WorkloadOutcome]:
        return [each for each in self.workloads if each.member.state == state]

    @property
    def headline(self) -> str:
        proven = sum(each.proven for each in self.workloads)
        states = Counter(each.member.state for each in self.workloads)
        picked = len(self.workloads) - states["skipped"]
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        workloads = "workload" if picked == 1 else "workloads"
        amount, assumed = f"{self.proven_saving:,.2f}", ""
        if self.prices:
            amount, assumed = f"{amount} {self.prices.currency}", f", at {self.prices}"
        source = f"from {proven} of {picked} {workloads} ({counts})"
        headline = f"Proven saving: {amount} a month, {source}{assumed}."
        if any(each.savings.state for each in self.workloads):
            deployed, held = self.saving_at("deployed"), self.saving_at("held")
            headline += f" Deployed: {deployed:,.2f}, of which {held:,.2f} has held."
        return headline

    @property
    def prices(self) -> Prices | None:
        """Those that its experiments were given, if any has run."""
        for outcome in self.workloads:
            if outcome.findings and outcome.findings.cost and outcome.findings.cost.cost:
                return outcome.findings.cost.cost.prices
        return None

    @property
    def table(self) -> list[list[str]]:
        return [["namespace", "workload", "state", *STAGES, "result"]] + [
            [
                each.member.ref.namespace,
                each.name,
                each.member.state,
                f"{each.member.estimated_saving:,.2f}",
                f"{each.saving:,.2f}" if each.saving else "-",
                *(each.savings.cell(stage) for stage in ("deployed", "held")),
                each.detail,
            ]
            for each in self.workloads
        ]

    @property
    def next_steps(self) -> list[str]:
        steps = []
        if any(each.proven and not each.savings.state for each in self.workloads):
            steps.append("`kubetrial promote --write DIR` puts the proven settings in your files.")
        for each in self.workloads:
            if each.savings.tune_again:
                steps.append(f"Tune {each.name} again: {each.savings.tune_again}.")
        if self.in_state("unfinished"):
            steps.append("Run it again to go on with the unfinished ones.")
        return steps

    @property
    def caveats(self) -> list[str]:
        """What bears on a proven saving, such as a load that was only a health check."""
        proven = (each for each in self.workloads if each.proven)
        return [f"{each.name}: {warning}." for each in proven for warning in each.member.warnings]

    def as_markdown(self) -> str:
        blocks = ([[self.headline]], self.table, *([[note]] for note in self.caveats))
        return "\n\n".join([*map(as_markdown, blocks), *self.next_steps]) + "\n"

    def as_html(self) -> str:
        answers = [
            (outcome, outcome.findings.verdict) for outcome in self.workloads if outcome.findings
        ]
        return render_page(__package__, report=self, answers=answers)

    def to_object(self) -> Object:
        return {
            "cluster": self.record.cluster,
            "selection": self.record.selection,
            "startedAt": self.record.started_at.isoformat(),
            "provenSaving": round(self.proven_saving, 2),
            "deployedSaving": round(self.saving_at("deployed"), 2),
            "heldSaving": round(self.saving_at("held"), 2),
            "workloads": [each.to_object() for each in self.workloads],
        }
