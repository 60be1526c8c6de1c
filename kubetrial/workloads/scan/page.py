"""A scan as a table for the terminal, and as one HTML file that fetches nothing."""

from kubetrial.report.html import render_page
from kubetrial.workloads.scan.ranking import RankedWorkload
from kubetrial.workloads.scan.run import Scan


def as_table(scan: Scan) -> list[tuple[str, ...]]:
    header: tuple[str, ...] = ("NAMESPACE", "WORKLOAD", "COST", "EST. SAVING", "RISKS", "NEXT")
    return [header] + [
        (
            row.ref.namespace,
            f"{row.ref.kind.lower()}/{row.ref.name}",
            f"{row.monthly_cost:,.2f}",
            f"{row.estimated_saving:,.2f}" if row.usage else "-",
            ",".join(row.risks) or "-",
            _next_step(row),
        )
        for row in scan.rows
    ]


def as_html(scan: Scan) -> str:
    return render_page(__package__, scan=scan)


def _next_step(row: RankedWorkload) -> str:
    """What a workload needs is too long for a cell, so the command prints it under the table."""
    if row.reason:
        return f"not tunable: {row.reason}"
    return "see below" if row.needs else row.command or "-"
