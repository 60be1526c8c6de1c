"""The report as one HTML file, with its scripts and styles, and a policy that it fetch nothing."""

from functools import partial

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from kubetrial.report import charts, effects
from kubetrial.report.findings import Findings
from kubetrial.report.html import render_page
from kubetrial.report.timing import seconds_by_step
from kubetrial.report.week_charts import week_charts
from kubetrial.store import now


def as_html(findings: Findings) -> str:
    experiment, measured = findings.experiment, findings.measured
    explanations = effects.explain(experiment, measured)
    return render_page(
        __package__,
        findings=findings,
        record=findings.record,
        spec=experiment.spec,
        written=now(),
        answer=findings.verdict,
        front={trial.number for trial in findings.front()},
        trade_offs=charts.trade_offs(findings) if measured else [],
        progress=[charts.progress(findings, each) for each in experiment.objectives if measured],
        use_against_request=charts.use_against_request(findings),
        week=week_charts(experiment, findings.verdict.settings),
        explanations=explanations,
        left_out=effects.left_out(experiment, measured, explanations) if explanations else [],
        units=findings.units,
        unitless=_unitless(findings),
        confounded=effects.confounded(experiment, measured),
        fewest=effects.FEWEST,
        effect_chart=partial(charts.effect, findings),
        seconds=seconds_by_step(findings.trials),
        plotly=Markup(get_plotlyjs() if measured else ""),
    )


def _unitless(findings: Findings) -> list[str]:
    """The numeric parameters and the metrics whose unit is unknown."""
    spec, units = findings.experiment.spec, findings.units
    parameters = [p.name for p in spec.parameters if not (p.values or units.parameters[p.name])]
    return parameters + [name for name, unit in units.metrics.items() if not unit]
