"""The report's charts, as the plain data that plotly.js draws.

plotly reads its own dialect of HTML in every label, so all text from a user is escaped here.
"""

from collections.abc import Callable, Sequence
from html import escape
from itertools import accumulate, combinations

from kubetrial.report.effects import Effect
from kubetrial.report.findings import Findings
from kubetrial.report.summary import number
from kubetrial.report.units import Units, labelled, with_unit
from kubetrial.report.usage import by_container
from kubetrial.spec import Metric, Value
from kubetrial.spec.objects import Object
from kubetrial.store import TrialRecord

Reading = Callable[[TrialRecord], Value]

_BLUE, _GREEN, _GREY, _INK, _RED = "#2563c9", "#0d8a54", "#9aa4b2", "#1c2430", "#cf3d3d"
_MARKERS: dict[str, Object] = {
    "within bounds": {"color": _GREY, "size": 7, "opacity": 0.7},
    "out of bounds": {"color": _RED, "size": 7, "symbol": "x", "opacity": 0.7},
    "Pareto front": {"color": _BLUE, "size": 8},
    "baseline": {"color": _INK, "size": 12, "symbol": "diamond"},
    "recommended": {"color": _GREEN, "size": 16, "symbol": "star"},
}
_RESOURCES = (
    ("CPU", "millicores", "cpu_request_millicores", "cpu_millicores"),
    ("memory", "MiB", "memory_request_mib", "peak_memory_mib"),
)
_WIDE = 30
"""Values that span this factor get a logarithmic axis."""


def trade_offs(findings: Findings) -> list[Object]:
    """Each pair of objectives or, if there is only one, that against each bounded metric."""
    objectives = findings.experiment.objectives
    if len(objectives) > 1:
        front = findings.front()
        pairs = combinations(objectives, 2)
        return [_trade_off(findings, x, y, front, joined=len(objectives) == 2) for x, y in pairs]
    charts: list[Object] = []
    for metric in findings.experiment.spec.metrics:
        bounded = metric.min is not None or metric.max is not None
        if objectives and bounded and not metric.optimize:
            aim = metric.model_copy(update={"optimize": True, "minimize": metric.max is not None})
            if len({t.measured[metric.name] for t in findings.measured}) > 1 or not charts:
                charts.append(_trade_off(findings, objectives[0], aim, findings.front([aim])))
    return charts


def progress(findings: Findings, metric: Metric) -> Object:
    trials, value = findings.measured, _value_of(metric)
    within = [t for t in trials if t.in_search and _is_within(findings, t)]
    best = accumulate(map(value, within), min if metric.minimize else max)
    line = {
        "name": "best so far",
        "x": [trial.number for trial in within],
        "y": list(best),
        "mode": "lines",
        "line": {"color": _BLUE, "shape": "hv"},
        "hoverinfo": "skip",
    }
    xaxis = _axis("trial", []) | ({"dtick": 1} if len(findings.trials) < 8 else {})
    data = _points(findings, lambda trial: trial.number, value, line)
    return _chart(data, xaxis, _metric_axis(findings, metric), _bounds(metric, "y"))


def effect(findings: Findings, metric: Metric, swept: Effect) -> Object:
    name, categorical = swept.parameter.name, bool(swept.parameter.values)

    def place(value: Value) -> Value:
        return swept.at.index(value) if categorical else value

    line = {
        "x": list(map(place, swept.at)),
        "y": swept.means,
        "mode": "markers" if categorical else "lines",
        "line": {"color": _BLUE, "width": 3},
        "marker": {"symbol": "line-ew", "size": 28, "line": {"color": _BLUE, "width": 3}},
        "hoverinfo": "skip",
    }
    xaxis = _axis(labelled(name, findings.units.parameters[name]), [] if categorical else swept.at)
    if categorical:
        xaxis |= {"tickvals": line["x"], "ticktext": [_text(str(each)[:20]) for each in swept.at]}
    dots = _trace(
        findings.units,
        "trials",
        findings.measured,
        lambda trial: place(trial.assignments[name]),
        _value_of(metric),
        {"color": _GREY, "size": 5, "opacity": 0.6},
    )
    dots["hovertext"] = [f"trial {trial.number}" for trial in findings.measured]
    title = labelled(metric.name, findings.units.metrics[metric.name])
    yaxis = _axis(title, [trial.measured[metric.name] for trial in findings.measured])
    return _chart([dots, line], xaxis, yaxis, _bounds(metric, "y"), legend=False)


def use_against_request(findings: Findings) -> list[Object]:
    """For each container, its CPU and its memory in every trial, failed ones included."""
    charts = []
    for name, runs in by_container(findings.trials).items():
        for what, unit, request, use in _RESOURCES:
            points = {t.number: (getattr(u, request), getattr(u, use)) for t, u in runs}
            points = {n: point for n, point in points.items() if None not in point}
            if points:
                charts.append(_use_against_request(findings, points, f"{name} {what}", unit))
    return charts


def _use_against_request(
    findings: Findings, points: dict[int, tuple[float, float]], title: str, unit: str
) -> Object:
    amounts = [amount for point in points.values() for amount in point]
    ends = [min(amounts), max(amounts)]
    line: Object = {"name": "all used", "x": ends, "y": ends, "mode": "lines", "hoverinfo": "skip"}
    line |= {"line": {"color": _BLUE, "width": 1, "dash": "dot"}}
    trials = [trial for trial in findings.trials if trial.number in points]
    data = _points(
        findings, lambda t: points[t.number][0], lambda t: points[t.number][1], line, trials
    )
    xaxis, yaxis = _axis(f"{title} requested ({unit})", amounts), _axis(f"used ({unit})", amounts)
    return _chart(data, xaxis, yaxis, [])


def _trade_off(
    findings: Findings, x: Metric, y: Metric, front: list[TrialRecord], *, joined: bool = True
) -> Object:
    across, up = _value_of(x), _value_of(y)
    line = _trace(findings.units, "Pareto front", sorted(front, key=across), across, up)
    line |= {"mode": "lines+markers" if joined else "markers", "line": {"color": _BLUE, "width": 1}}
    data = _points(findings, across, up, line)
    xaxis, yaxis = (_metric_axis(findings, metric) for metric in (x, y))
    return _chart(data, xaxis, yaxis, [*_bounds(x, "x"), *_bounds(y, "y")])


def _points(
    findings: Findings, x: Reading, y: Reading, line: Object, trials: Sequence[TrialRecord] = ()
) -> list[Object]:
    """The trials, the line, and on top every run of the baseline and of the recommendation."""
    best = findings.recommendation and findings.recommendation.assignments
    groups: dict[str, list[TrialRecord]] = {n: [] for n in _MARKERS if n != "Pareto front"}
    for trial in trials or findings.measured:
        if trial.assignments == findings.experiment.baseline:
            groups["baseline"].append(trial)
        elif trial.assignments == best:
            groups["recommended"].append(trial)
        else:
            groups["within bounds" if _is_within(findings, trial) else "out of bounds"].append(
                trial
            )
    *others, baseline, recommended = (
        _trace(findings.units, name, each, x, y) for name, each in groups.items()
    )
    return [*others, line, baseline, recommended]


def _trace(
    units: Units,
    name: str,
    trials: Sequence[TrialRecord],
    x: Reading,
    y: Reading,
    marker: Object | None = None,
) -> Object:
    return {
        "name": name,
        "mode": "markers",
        "x": list(map(x, trials)),
        "y": list(map(y, trials)),
        "marker": marker or _MARKERS[name],
        "hovertext": [_label(trial, units) for trial in trials],
        "hoverinfo": "text",
    }


def _label(trial: TrialRecord, units: Units) -> str:
    lines = (
        _text(f"{name} = {with_unit(number(value), known.get(name, ''))}")
        for values, known in (
            (trial.measured, units.metrics),
            (trial.assignments, units.parameters),
        )
        for name, value in values.items()
    )
    return "<br>".join((f"<b>trial {trial.number}</b>", *lines))


def _chart(
    data: list[Object], xaxis: Object, yaxis: Object, shapes: list[Object], legend: bool = True
) -> Object:
    layout = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "shapes": shapes,
        "showlegend": legend,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "margin": {"l": 50, "r": 10, "t": 10, "b": 40},
        "font": {"family": "system-ui, sans-serif", "color": _INK},
    }
    return {"data": [trace for trace in data if trace["x"]], "layout": layout}


def _metric_axis(findings: Findings, metric: Metric) -> Object:
    better = f"{'lower' if metric.minimize else 'higher'} is better"
    title = labelled(
        metric.name, ", ".join(filter(None, (findings.units.metrics[metric.name], better)))
    )
    return _axis(title, [trial.measured[metric.name] for trial in findings.measured])


def _axis(title: str, values: Sequence[Value]) -> Object:
    numbers = list(map(float, values))
    wide = bool(numbers) and 0 < min(numbers) * _WIDE < max(numbers)
    scale = {"type": "log", "minorloglabels": "complete"} if wide else {"type": "linear"}
    return {"title": {"text": _text(title)}, "automargin": True, "zeroline": False, **scale}


def _bounds(metric: Metric, axis: str) -> list[Object]:
    other = "x" if axis == "y" else "y"
    return [
        {
            "type": "line",
            f"{other}ref": "paper",
            f"{other}0": 0,
            f"{other}1": 1,
            f"{axis}0": bound,
            f"{axis}1": bound,
            "line": {"color": _RED, "width": 1, "dash": "dash"},
        }
        for bound in (metric.min, metric.max)
        if bound is not None
    ]


def _is_within(findings: Findings, trial: TrialRecord) -> bool:
    metrics = findings.experiment.spec.metrics
    return bool(trial.values) and all(m.within_bounds(trial.measured[m.name]) for m in metrics)


def _value_of(metric: Metric) -> Callable[[TrialRecord], float]:
    return lambda trial: trial.measured[metric.name]


def _text(text: str) -> str:
    return escape(text, quote=False)
