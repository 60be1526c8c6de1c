"""A whole scan: list the workloads, take each one's usage from the best source, and rank them."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.spec.cost import Prices
from kubetrial.spec.objects import Ref
from kubetrial.workloads.production import Production, Source
from kubetrial.workloads.scan import current
from kubetrial.workloads.scan.history import read_history
from kubetrial.workloads.scan.inventory import KINDS, Lister, list_workloads
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import ScanOptions
from kubetrial.workloads.scan.ranking import RankedWorkload, rank

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """The ranked workloads of a scan, and what the reader should know about its gaps."""

    rows: Sequence[RankedWorkload]
    """Largest estimated saving first."""
    warnings: Sequence[str]
    context: str
    time: datetime
    prices: Prices

    @property
    def headline(self) -> str:
        cost = sum(row.monthly_cost for row in self.rows)
        saving = sum(row.estimated_saving for row in self.rows)
        count = f"{len(self.rows):,} workload{'s reserve' if len(self.rows) != 1 else ' reserves'}"
        return (
            f"{count} {cost:,.2f} {self.prices.currency} a month, of which an estimated "
            f"{saving:,.2f} could be saved, at {self.prices}."
        )

    @property
    def basis(self) -> str:
        """Where the usage comes from."""
        hours = [r.usage.hours for r in self.rows if r.usage and r.source == "prometheus"] or [0]
        names: dict[Source | None, str] = {
            "prometheus": f"from Prometheus's history (typically {median(hours):.3g} hours of it)",
            "metrics-server": "from metrics-server's latest reading",
            "sample": "from a sample of a few seconds",
            None: "unknown",
        }
        counts = Counter(row.source for row in self.rows)
        parts = [
            f"{text} for {counts[source]:,}" for source, text in names.items() if counts[source]
        ]
        return f"Usage is {', '.join(parts)}. Savings are estimates until `tune` has tried them."


def scan_cluster(api: Api, options: ScanOptions) -> Scan:
    """Changes nothing. Requests grow with the pages of each list, and not with each workload."""
    config = api.transport.kubeconfig
    namespaces = () if options.all_namespaces else options.namespaces or (config.namespace,)
    lister, now = Lister(api, namespaces), api.clock()
    workloads = list_workloads(lister, options.selector, now)
    if lister.allowed.isdisjoint(KINDS):
        refused = _some(lister.forbidden["Deployment"])
        raise InputError(
            f"you may not list workloads in {refused} of {config}; name your namespaces with -n"
        )
    warnings = [*lister.notes, *_forbidden(lister)]
    usage: dict[Ref, Production] = {}

    def unmeasured() -> list[ListedWorkload]:
        return [each for each in workloads if each.running and each.ref not in usage]

    history = read_history(api, workloads, options.history)
    usage |= history.workloads
    warnings += history.notes
    if options.history.prometheus and workloads and not usage:
        warnings.append(
            "Prometheus has no container_cpu_usage_seconds_total and "
            "container_memory_working_set_bytes for these workloads; does it scrape cAdvisor?"
        )
    if wanted := unmeasured():
        log.debug("asking metrics-server about %d workloads that have no history", len(wanted))
        usage |= current.from_metrics_server(api, wanted, cluster_wide=lister.cluster_wide)
    if wanted := unmeasured():
        log.debug("sampling %d workloads that metrics-server does not know", len(wanted))
        costs = {row.ref: row.monthly_cost for row in rank(wanted, {}, options)}
        usage |= current.from_sample(api, sorted(wanted, key=lambda each: -costs[each.ref]))
    if wanted := unmeasured():
        warnings.append(
            f"the usage of {_some({each.ref.name for each in wanted})} could not be read, so no "
            "saving is shown; give --prometheus URL, or install metrics-server"
        )
    return Scan(rank(workloads, usage, options), warnings, config.context, now, options.prices)


def _forbidden(lister: Lister) -> Iterator[str]:
    kinds_by_place: dict[str, list[str]] = {}
    for kind, namespaces in lister.forbidden.items():
        kinds_by_place.setdefault(_some(namespaces), []).append(f"{kind}s")
    for place, kinds in kinds_by_place.items():
        yield f"you may not list {', '.join(kinds)} in {place}, so they are left out"


def _some(names: set[str]) -> str:
    first, more = sorted(names)[:3], len(names) - 3
    return ", ".join(first) + (f" and {more:,} more" if more > 0 else "")
