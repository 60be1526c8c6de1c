"""What a result was thought to save, what it proved, and how much of that has really happened."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kubetrial.report import Findings
from kubetrial.spec.objects import Object
from kubetrial.store import Database, TrialPhase
from kubetrial.store.deliveries import Deliveries, DeliveryRecord
from kubetrial.store.fleets import Fleets

STAGES = ("estimated", "proven", "deployed", "held")


@dataclass(frozen=True)
class Savings:
    """A month's savings at each stage of a result's life. One that it has not reached is None."""

    estimated: float | None = None
    """By the scan of a fleet run, before any trial."""
    proven: float | None = None
    deployed: float | None = None
    """While the cluster has the promoted settings, as `verify` last saw it."""
    held: float | None = None
    """Once they have run for long enough with nothing wrong."""
    state: str | None = None
    """What has become of the promoted result, if one was promoted."""
    tune_again: str | None = None
    """Why the result needs tuning again, if it does."""

    @classmethod
    def of(
        cls, findings: Findings, delivery: DeliveryRecord | None, estimated: float | None
    ) -> "Savings":
        """The delivery may be of an earlier round, whose settings are still the ones that run."""
        saving = findings.saving if findings.verdict.proven else None
        proven = saving.mean if saving else None
        if delivery is None:
            return cls(estimated, proven)
        standing = delivery.standing
        is_over = standing.state in ("regressed", "outdated")
        is_latest = delivery.round == findings.record.round
        return cls(
            estimated,
            proven,
            deployed=delivery.saving if standing.deployed else None,
            held=delivery.saving if standing.state == "held" else None,
            state=standing.state,
            tune_again=standing.reason if is_over and is_latest else None,
        )

    def cell(self, stage: str) -> str:
        amount = getattr(self, stage)
        if amount is None:
            return "-"
        return f"{amount:,.2f}" if abs(amount) >= 0.1 or not amount else f"{amount:.2g}"

    def to_object(self) -> Object:
        amounts = {stage: getattr(self, stage) for stage in STAGES}
        rounded = {stage: amount and round(amount, 2) for stage, amount in amounts.items()}
        return rounded | {"state": self.state, "tuneAgain": self.tune_again}


def savings_of(database: Database, results: Sequence[Findings]) -> list[Savings]:
    deliveries = {record.identity: record for record in Deliveries(database).matching()}
    estimates: dict[tuple[str, str, int | None], float] = {}
    for fleet in Fleets(database).all():
        for member in fleet.members:
            key = (fleet.cluster, member.ref.namespace, member.experiment_id)
            estimates[key] = member.estimated_saving
    savings = []
    for findings in results:
        record = findings.record
        estimated = estimates.get((record.cluster, record.namespace, record.id))
        savings.append(Savings.of(findings, deliveries.get(record.identity), estimated))
    return savings


def overview(results: Sequence[Findings], savings: Sequence[Savings]) -> list[list[str]]:
    """A row for each experiment, header first."""
    rows = [["name", "namespace", "phase", "trials", "failed", "verdict", *STAGES, "promotion"]]
    for findings, saved in zip(results, savings, strict=True):
        record, best = findings.record, findings.recommendation
        rows.append(
            [
                record.name,
                record.namespace or "(local)",
                record.phase,
                f"{len(findings.spent)}/{findings.experiment.budget}",
                str(sum(trial.phase == TrialPhase.FAILED for trial in findings.spent)),
                findings.obstacle or (best.verdict if best else "-"),
                *map(saved.cell, STAGES),
                saved.state or "-",
            ]
        )
    return rows


def total(savings: Iterable[Savings], stage: str) -> float:
    return sum(getattr(each, stage) or 0.0 for each in savings)
