"""Renders metrics' queries, and works out those that need no trial at all."""

import math
from functools import lru_cache

from kubetrial.spec import Assignments, Experiment, Metric
from kubetrial.templates.engine import compile_template
from kubetrial.templates.errors import TemplateError
from kubetrial.templates.model import QueryContext
from kubetrial.templates.scope import query_scope, values_scope


def render_query(experiment: Experiment, text: str, context: QueryContext) -> str:
    return compile_template(experiment.dialect, text).render(query_scope(experiment, context))


def is_exact(experiment: Experiment, metric: Metric) -> bool:
    """Whether the metric is a formula of the assignments, such as a price, and nothing else."""
    return metric.type == "kubernetes" and _is_formula(experiment.dialect, metric.query)


def exact_value(experiment: Experiment, metric: Metric, assignments: Assignments) -> float | None:
    """None unless the metric is exact, and its formula has a value for these assignments."""
    if not is_exact(experiment, metric):
        return None
    cast = {p.name: p.cast(assignments[p.name]) for p in experiment.spec.parameters}
    try:
        value = float(compile_template(experiment.dialect, metric.query).render(values_scope(cast)))
    except (TemplateError, ValueError):
        return None
    return value if math.isfinite(value) else None


@lru_cache(maxsize=256)
def _is_formula(dialect: str, text: str) -> bool:
    template = compile_template(dialect, text)
    return template.repeatable and all(use.path[:1] == ("Values",) for use in template.uses)
