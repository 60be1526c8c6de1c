"""A scan as a table for the terminal, and as one HTML file that fetches nothing."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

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
            row.command or f"not tunable: {row.reason}",
        )
        for row in scan.rows
    ]


def as_html(scan: Scan) -> str:
    """With the style, and the sorting of tables, that an experiment's report has."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(_asset("workloads/scan", "page.html.jinja")).render(
        scan=scan,
        style=Markup(_asset("report", "page.css")),
        script=Markup(_asset("report", "page.js")),
    )


def _asset(package: str, name: str) -> str:
    return files("kubetrial").joinpath(package, name).read_text(encoding="utf-8")
