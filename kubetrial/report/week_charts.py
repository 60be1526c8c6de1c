"""The charts of a week: its traffic, and the pods, their cost and their load before and after."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from statistics import fmean

from kubetrial.report.week import SimulatedWeek, simulated
from kubetrial.spec import Experiment, Value
from kubetrial.spec.objects import Object

_MOST_POINTS = 2100
"""Every five minutes of a week."""
_COLOURS = {"traffic": "#2563c9", "today": "#1c2430", "recommended": "#0d8a54"}
_FULL_LOAD = {
    "type": "line",
    "xref": "paper",
    "x0": 0,
    "x1": 1,
    "y0": 100,
    "y1": 100,
    "line": {"color": "#cf3d3d", "width": 1, "dash": "dash"},
}


def week_charts(experiment: Experiment, settings: Mapping[str, Value]) -> list[Object]:
    """`settings` are the recommended ones, if there are any. With no week, there is no chart."""
    today = simulated(experiment, experiment.baseline)
    if today is None:
        return []
    weeks = {"today": today}
    if settings != today.settings and (recommended := simulated(experiment, settings)):
        weeks["recommended"] = recommended

    pods, costs, loads = {}, {}, {}
    for name, week in weeks.items():
        pods[name], costs[name] = week.simulation.pods, week.monthly_costs()
        loads[name] = [100 * load / week.borne for load in week.simulation.loads_per_pod()]
    currency = next((m.cost.unit for m in experiment.spec.metrics if m.cost), "")
    charts = [
        _chart(today, today.week.unit, {"traffic": today.week.traffic}, max),
        _chart(today, "pods", pods, max),
        _chart(today, f"{currency} a month", costs, fmean),
        _chart(today, "a pod's load (%)", loads, max, shapes=[_FULL_LOAD]),
    ]
    return [chart for chart in charts if chart["data"]]


def _chart(
    week: SimulatedWeek,
    title: str,
    series: Mapping[str, Sequence[float]],
    combine: Callable[[Sequence[float]], float],
    shapes: Sequence[Object] = (),
) -> Object:
    """`combine` makes one point of several steps. Where peaks matter, it must keep them."""
    steps = len(week.week.traffic)
    stride = -(-steps // _MOST_POINTS)
    starts = range(0, steps, stride)
    traces = []
    for name, values in series.items():
        if values:
            trace = {
                "name": name,
                "mode": "lines",
                "x": [week.time_of(start) for start in starts],
                "y": [round(combine(values[start : start + stride]), 2) for start in starts],
                "line": {"color": _COLOURS[name], "width": 1.2, "shape": "hv"},
            }
            traces.append(trace)
    layout = {
        "xaxis": {"automargin": True, "ticksuffix": "" if week.week.start else " h"},
        "yaxis": {"title": {"text": escape(title, quote=False)}, "rangemode": "tozero"},
        "shapes": list(shapes),
        "showlegend": "traffic" not in series,
        "hovermode": "x",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "margin": {"l": 64, "r": 10, "t": 10, "b": 30},
        "font": {"family": "system-ui, sans-serif", "color": _COLOURS["today"]},
    }
    return {"data": traces, "layout": layout}
