"""Metrics: is there something to optimise, and can each value be fetched?"""

import re
from collections.abc import Iterator
from typing import get_args

from kubetrial.files.checks.names import check_selector, check_unique
from kubetrial.files.problems import Finding, warning
from kubetrial.files.syntax import Path, suggestion
from kubetrial.spec import Credential, Experiment, Metric
from kubetrial.spec.load_report import LoadComparison
from kubetrial.spec.objects import all_containers, dig
from kubetrial.spec.week import DERIVED_VALUES

_METRICS = ("spec", "metrics")
_JSON_PATH = ("{.", "{$", "{[", "$")
_MOST_OPERATORS = 300


def check_metrics(experiment: Experiment) -> Iterator[Finding]:
    metrics = experiment.spec.metrics
    if not metrics:
        yield Finding(_METRICS, "the experiment has no `metrics`; add one to optimise")
    elif not experiment.objectives:
        yield Finding(_METRICS, "every metric has `optimize: false`; make one an objective")
    yield from check_unique([metric.name for metric in metrics], _METRICS, "metric")
    for index, metric in enumerate(metrics):
        path = (*_METRICS, index)
        yield from _check_values(metric, path)
        yield from _check_relative_bounds(metric, experiment, path)
        yield from _check_target(metric, (*path, "target"))
        yield from _check_address(metric, path)
        yield from _check_credentials(metric, path)
        if metric.type == "log":
            yield from _check_log(metric, experiment, path)
        if metric.type == "load":
            yield from _check_load(metric, experiment, path)
        if metric.type == "cost":
            yield from _check_cost(metric, experiment, path)


def _check_values(metric: Metric, path: Path) -> Iterator[Finding]:
    if metric.type != "cost" and not metric.query.strip():
        yield Finding((*path, "query"), f"`{metric.name}` has no `query`; write one")
    if metric.optional and metric.optimize:
        yield Finding((*path, "optional"), "an objective cannot be optional; drop one of the two")
    if metric.min is not None and metric.max is not None and metric.min > metric.max:
        yield Finding((*path, "min"), f"`{metric.name}` has `min` above `max`; swap them")


def _check_relative_bounds(metric: Metric, experiment: Experiment, path: Path) -> Iterator[Finding]:
    if not metric.has_relative_bound:
        if metric.tolerance:
            fix = "add `maxIncrease` or `maxDecrease`, which may be 0"
            yield Finding((*path, "tolerance"), f"`tolerance` widens a relative bound; {fix}")
    elif experiment.baseline is None:
        yield Finding(
            path, f"`{metric.name}` has a relative bound; give each parameter a `baseline`"
        )


def _check_target(metric: Metric, path: Path) -> Iterator[Finding]:
    if (target := metric.target) is None:
        return
    yield from check_selector(target, path)
    if not target.kind:
        yield Finding(path, "the target has no `kind`; add one, such as PodList")
    if target.name and (target.match_labels or target.match_expressions):
        yield warning(path, "labels to match have no effect beside a name; keep one")


def _check_address(metric: Metric, path: Path) -> Iterator[Finding]:
    yield from check_selector(metric.selector, (*path, "selector"))
    if metric.type == "jsonpath" and not metric.url and metric.selector is None:
        yield Finding(
            path, f"`{metric.name}` has no address; give a `url`, or a Service's `selector`"
        )
    if isinstance(metric.port, int) and not 0 < metric.port < 2**16:
        yield Finding((*path, "port"), f"{metric.port} is not a port; use 1 to 65535, or a name")


def _check_credentials(metric: Metric, path: Path) -> Iterator[Finding]:
    yield from _check_credential(metric.bearer_token, (*path, "bearerToken"))
    for index, header in enumerate(metric.headers):
        here = (*path, "headers", index)
        yield from _check_credential(header.value_from, (*here, "valueFrom"))
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header.name, re.ASCII):
            yield Finding(here, "this is not the name of an HTTP header; remove spaces and colons")
        if bool(header.value) == bool(header.value_from):
            yield Finding(here, "a header has either `value` or `valueFrom`; give just one")
        if metric.bearer_token and header.name.lower() == "authorization":
            yield Finding(here, "`bearerToken` sets this header too; keep one of them")


def _check_credential(credential: Credential | None, path: Path) -> Iterator[Finding]:
    if credential and bool(credential.secret_key_ref) == bool(credential.block):
        yield Finding(path, "a credential comes from `secretKeyRef` or `block`; give just one")


def _check_log(metric: Metric, experiment: Experiment, path: Path) -> Iterator[Finding]:
    pod = dig(experiment.trial.job_template, "spec", "template", "spec", default={})
    containers = all_containers(pod)
    names = [container.get("name", "") for container in containers]
    if any(
        patch.target_ref and patch.target_ref.kind == "Job" for patch in experiment.spec.patches
    ):
        return  # a patch may add containers
    if not names:
        yield Finding((*path, "type"), "a log metric reads the Job's output; add a `jobTemplate`")
    elif metric.container and metric.container not in names:
        fix = suggestion(metric.container, names)
        yield Finding((*path, "container"), f"the Job has no container `{metric.container}`; {fix}")


def _check_load(metric: Metric, experiment: Experiment, path: Path) -> Iterator[Finding]:
    queries = get_args(LoadComparison)
    if metric.query not in queries:
        problem = (
            f"a `load` metric has no query `{metric.query}`; write one of {', '.join(queries)}"
        )
        yield Finding((*path, "query"), problem)
    if metric.slowdown and metric.query == "unlikeAnswers":
        yield Finding((*path, "slowdown"), "`slowdown` has no effect on `unlikeAnswers`; remove it")
    if metric.error_query:
        yield Finding((*path, "errorQuery"), "a `load` metric has no error; remove `errorQuery`")
    if not experiment.trial.job_template:
        yield Finding((*path, "type"), "a load metric reads the Job's output; add a `jobTemplate`")
    if experiment.baseline is None:
        yield Finding(path, f"`{metric.name}` compares with the baseline; give each parameter one")


def _check_cost(metric: Metric, experiment: Experiment, path: Path) -> Iterator[Finding]:
    if metric.query:
        yield Finding((*path, "query"), "a `cost` metric is worked out from `cost`; remove `query`")
    if metric.cost is None:
        yield Finding(path, f"`{metric.name}` has no `cost`; add its prices and pods")
        return
    names = [parameter.name for parameter in experiment.spec.parameters]
    numeric = [parameter.name for parameter in experiment.spec.parameters if not parameter.values]
    numeric += DERIVED_VALUES if experiment.spec.week else ()
    for index, pods in enumerate(metric.cost.pods):
        for name in sorted((pods.parameters - set(numeric)) | (pods.when.keys() - names)):
            problem = f"there is no numeric parameter `{name}`; {suggestion(name, numeric)}"
            yield Finding((*path, "cost", "pods", index), problem)


def query_fault(metric: Metric, query: str) -> str | None:
    """What is wrong with a rendered query, as far as can be told without asking anyone."""
    if metric.type == "kubernetes":
        try:
            float(query)
        except ValueError:
            fix = "do arithmetic inside the template's braces, or set `type`"
            return f"the query gives {query.strip()[:60]!r}, which is not a number; {fix}"
    elif metric.type == "log" and not query.strip().startswith(_JSON_PATH):
        try:
            re.compile(query)
        except (re.error, OverflowError, RecursionError) as error:
            return f"the query is not a regular expression: {error}; correct it"
    return None


def query_doubt(metric: Metric, query: str) -> str | None:
    """What looks wrong with a PromQL query or a JSON path. Servers have dialects of PromQL."""
    if metric.type == "prometheus":
        return _promql_doubt(query)
    if metric.type == "jsonpath" or (metric.type == "log" and query.strip().startswith(_JSON_PATH)):
        from kubetrial.spec.objects.json_paths import compile_path  # slow to import

        try:
            compile_path(query)
        except (ValueError, RecursionError) as error:
            return f"the query is not a JSON path: {error}; write one, such as {{.latency.p95}}"
    return None


def _promql_doubt(query: str) -> str | None:
    import promql_parser

    if len(re.findall(r"[-+*/%^(<>=]|\b(?:and|or|unless|atan2)\b", query)) > _MOST_OPERATORS:
        return None  # the parser recurses, with no limit of its own
    try:
        tree = promql_parser.parse(query)
    except ValueError as error:
        said = " ".join(str(error).split())[:120]
        return f"the query is not PromQL: {said}; correct it, unless your server has its own syntax"
    if isinstance(tree, promql_parser.MatrixSelector | promql_parser.SubqueryExpr):
        return "the query gives a range; reduce it with a function such as avg_over_time"
    return None


def url_fault(url: str) -> str | None:
    if re.match(r"https?://[^\s/?#]+(\Z|[/?#])", url.strip(), re.IGNORECASE):
        return None
    return "`url` is not an HTTP address; write it like http://HOST:PORT/PATH"
