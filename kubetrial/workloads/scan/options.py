"""What the user may decide about a scan."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from kubetrial.errors import InputError
from kubetrial.redaction import remember_within
from kubetrial.workloads.options import PriceOptions

_LONGEST_DAYS = 90


@dataclass(frozen=True, kw_only=True)
class HistoryOptions:
    """Where past usage is read from, and how far back."""

    prometheus: str | None = None
    """The URL of a Prometheus with cAdvisor's metrics. By default one is sought in the cluster."""
    prometheus_label: tuple[str, ...] = ()
    """NAME=VALUE, which picks this cluster's series where a Prometheus holds several clusters'."""
    days: float | None = None
    """Days of history to read (default 7)."""

    def __post_init__(self) -> None:
        remember_within(self.prometheus or "")
        if self.prometheus_label and not self.prometheus:
            raise InputError("--prometheus-label goes with --prometheus URL; add that")
        if self.days is not None and not 0 < self.days <= _LONGEST_DAYS:
            raise InputError(f"--days must be above 0 and at most {_LONGEST_DAYS}, not {self.days}")
        for label in self.prometheus_label:
            name, equals, _ = label.partition("=")
            if not (equals and name.isascii() and name.isidentifier()):
                raise InputError(f"write --prometheus-label as cluster=production, not {label!r}")


@dataclass(frozen=True, kw_only=True)
class ScanOptions(PriceOptions):
    """Which workloads a scan covers, and what resources cost."""

    namespaces: Annotated[tuple[str, ...], Parameter(name=("--namespace", "-n"))] = ()
    """The namespace, as for kubectl. Repeat it for several."""
    all_namespaces: Annotated[bool, Parameter(name=("--all-namespaces", "-A"))] = False
    """Every namespace that you may read."""
    selector: Annotated[str, Parameter(name=("--selector", "-l"))] = ""
    """Only workloads with these labels, as for kubectl."""
    history: Annotated[HistoryOptions, Parameter(name="*")] = HistoryOptions()

    def __post_init__(self) -> None:
        if self.namespaces and self.all_namespaces:
            raise InputError("give -n or -A, not both")
        if "" in self.namespaces:
            raise InputError("-n is empty; name a namespace, or use -A for all of them")
        super().__post_init__()
