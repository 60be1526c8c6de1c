"""What `verify` found of one promoted change, as a verdict, a row of a table and JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kubetrial.report import Verdict
from kubetrial.report.changes import Change
from kubetrial.report.verdict import Table
from kubetrial.spec.objects import Object
from kubetrial.store.deliveries import ContainerFigures, DeliveryRecord, DeliveryState

_FIGURES: dict[str, tuple[Callable[[ContainerFigures], float | None], str]] = {
    "CPU of all pods": (lambda used: used.cpu_millicores, "{:.0f}m"),
    "peak memory": (lambda used: used.peak_memory_mib, "{:.0f} MiB"),
    "throttled": (lambda used: used.throttled_share, "{:.0%}"),
}


@dataclass(frozen=True)
class Verification:
    """A promoted change after a look at the cluster."""

    record: DeliveryRecord
    last_state: DeliveryState
    """Its state before this look."""

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def state(self) -> DeliveryState:
        return self.record.standing.state

    @property
    def reason(self) -> str:
        return self.record.standing.reason

    @property
    def needs_action(self) -> bool:
        """Whether it has just regressed, or has done so earlier and is still deployed."""
        is_news = self.last_state != self.state
        return self.state == "regressed" and (is_news or self.record.standing.deployed)

    @property
    def next_step(self) -> str | None:
        where = f"{self.name} -n {self.record.namespace}"
        if self.needs_action:
            return f"`kubetrial promote {where} --revert --write DIR` takes it back."
        if self.state in ("regressed", "outdated"):
            return f"Tune {self.name} again."
        return None

    @property
    def verdict(self) -> Verdict:
        standing = self.record.standing
        summary = f"{self.state.capitalize()}: {self.reason}."
        if self.state == "regressed" and not standing.deployed:
            summary += " The cluster no longer has these settings."
        evidence = []
        if standing.arrived_at:
            evidence.append(f"They were first seen there at {standing.arrived_at:%F %H:%M} UTC.")
        gaps = ["Latency and errors are not compared; a canary does that."]
        if standing.arrived_at and not standing.now:
            gaps.append("The pods' usage was not read, so only their restarts are covered.")
        return Verdict(
            outcome=self.state,
            proven=self.state == "held",
            summary=summary,
            change=Change(self.record.pairs),
            evidence=tuple(evidence),
            gaps=tuple(gaps),
            usage=self.usage,
        )

    @property
    def usage(self) -> Table:
        """Each container's figures before the change, in the trials, and since."""
        columns = self._columns.values()
        keys = dict.fromkeys((used.workload, used.container) for each in columns for used in each)
        rows = []
        for workload, container in keys:
            for figure, (read, form) in _FIGURES.items():
                cells = []
                for column in columns:
                    own = [u for u in column if (u.workload, u.container) == (workload, container)]
                    value = read(own[0]) if own else None
                    cells.append("-" if value is None else form.format(value))
                if set(cells) != {"-"}:
                    rows.append([f"{workload.name}/{container}", figure, *cells])
        return [["container", "figure", *self._columns], *rows] if rows else []

    def to_object(self) -> Object:
        record, standing = self.record, self.record.standing.to_object()
        return {
            "name": record.name,
            "namespace": record.namespace,
            "cluster": record.cluster,
            "round": record.round,
            "trial": record.trial,
            "promotedAt": record.promoted_at.isoformat(),
            **{key: standing[key] for key in ("state", "reason", "deployed", "arrivedAt")},
            "monthlySaving": record.saving,
            "changes": Change(record.pairs).to_object(),
            "usage": {
                title: [used.to_object() | {"workload": used.workload.name} for used in column]
                for title, column in self._columns.items()
            },
        }

    @property
    def _columns(self) -> dict[str, Sequence[ContainerFigures]]:
        standing = self.record.standing
        return {"before": standing.before, "predicted": self.record.predicted, "now": standing.now}


def overview(verifications: Sequence[Verification]) -> Table:
    rows = [["name", "namespace", "state", "reason"]]
    for each in verifications:
        rows.append([each.name, each.record.namespace, each.state, each.reason])
    return rows
