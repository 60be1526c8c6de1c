"""What a user asks of a fleet run."""

import math
import re
from dataclasses import dataclass, field, replace

from kubetrial.errors import InputError
from kubetrial.experiments.request import RunOptions
from kubetrial.spec.base import parse_duration
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.saved_options import (
    ANNOTATION,
    DEFAULT_FILE,
    SKIP,
    SavedOptions,
    given_in,
    names_file,
    overlaid,
)
from kubetrial.workloads.scan.options import HistoryOptions, ScanOptions

DEFAULT_AT_ONCE = 1
"""One workload's copies already run side by side, in as much room as the cluster has."""
_NOT_FOR_JOBS = ("path", "method", "body", "header", "rate", "env", "duration", "max_latency")


@dataclass(frozen=True, kw_only=True)
class FleetRequest:
    """Says which workloads to tune, how many at once, for how long, and with which options."""

    top: int | None = None
    selector: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    at_once: int = DEFAULT_AT_ONCE
    time_budget: str | None = None
    history: HistoryOptions = field(default_factory=HistoryOptions)
    defaults: WorkloadOptions = field(default_factory=WorkloadOptions)
    """For whatever a workload's own saved options leave open."""
    saved: SavedOptions = field(default_factory=SavedOptions)
    run: RunOptions = field(default_factory=RunOptions)

    def __post_init__(self) -> None:
        if self.top is None and not self.selector:
            raise InputError("say which workloads to tune, with --top or --selector")
        for flag, value in (("--top", self.top), ("--at-once", self.at_once)):
            if value is not None and value < 1:
                raise InputError(f"{flag} must be 1 or more, not {value}")
        if self.namespace and self.all_namespaces:
            raise InputError("give --namespace or --all-namespaces, not both")
        for name, value in given_in(self.defaults).items():
            if names_file(name, value) or name in ("service", "container"):
                raise InputError(
                    f"--{name} fits one workload; put it in that workload's entry in {DEFAULT_FILE}"
                )
        _seconds(self.time_budget)

    @property
    def seconds(self) -> float | None:
        return _seconds(self.time_budget)

    @property
    def scan_options(self) -> ScanOptions:
        return ScanOptions(
            namespaces=(self.namespace,) if self.namespace else (),
            all_namespaces=self.all_namespaces,
            selector=self.selector or "",
            history=self.history,
            cpu_price=self.defaults.cpu_price,
            memory_price=self.defaults.memory_price,
            currency=self.defaults.currency,
        )

    def selection(self, default_namespace: str) -> str:
        """The options that choose the workloads. Runs that have the same resume each other."""
        where = "-A" if self.all_namespaces else f"-n {self.namespace or default_namespace}"
        parts = (self.top and f"--top {self.top}", self.selector and f"-l {self.selector}", where)
        return " ".join(part for part in parts if part)

    def options_for(self, found: Workload) -> WorkloadOptions:
        """Raises `InputError`, with the reason, for a workload that is to be left out."""
        own, defaults = self.saved.of(found), self.defaults
        if own and own.get(SKIP):
            raise InputError(f"its saved options say `{SKIP}`")
        if found.ref.kind in BATCH_KINDS:
            if own is None:
                raise InputError(
                    f"each trial would really run it; to agree, list it in {DEFAULT_FILE}, "
                    f"or annotate it with {ANNOTATION}"
                )
            unset = WorkloadOptions()
            defaults = replace(defaults, **{name: getattr(unset, name) for name in _NOT_FOR_JOBS})
        return overlaid(defaults, own or {})


def _seconds(text: str | None) -> float | None:
    if not (text := (text or "").strip()):
        return None
    try:
        if re.search("[a-z]$", text) and 0 < (seconds := parse_duration(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise InputError(f"write --time-budget with a unit, as 45m or 6h, not {text!r:.60}")
