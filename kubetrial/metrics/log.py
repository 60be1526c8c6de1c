"""`log` metrics: a number from the Job's own output, so that a load generator needs no exporter.

The last match wins, because programs print progress first and their summary last.
"""

import math
import re
from collections import deque
from collections.abc import Sequence
from functools import partial

from kubetrial.errors import InfrastructureFault
from kubetrial.metrics.documents import JsonPath, documents
from kubetrial.metrics.model import Misconfigured, NoValue, PartialOutput, excerpt
from kubetrial.metrics.numbers import AGGREGATORS, to_number, to_time
from kubetrial.metrics.query import MetricQuery, MetricValue
from kubetrial.redaction import redact
from kubetrial.spec.metric import Aggregator
from kubetrial.spec.reasons import Reason

_PATH_OPENINGS = ("{.", "{$", "{[", "$")
_ANSI_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def read(metric_query: MetricQuery) -> MetricValue:
    metric = metric_query.metric
    outputs = metric_query.environment.logs(metric.container)
    if not outputs:
        raise NoValue("there is no output to read", "A `log` metric needs a Job")
    if len(outputs) > 1 and not metric.aggregator:
        raise NoValue(
            f"the Job ran {len(outputs)} pods", "Set `aggregator` to avg, last, max, min or sum"
        )
    readings = [_read_one(metric_query, output) for output in outputs]
    return _combine(readings, metric.aggregator or "last")


def is_printed(metric_query: MetricQuery) -> bool:
    """Whether the Job's output has anything that the query matches, be it a number or not."""
    query = metric_query.render(metric_query.metric.query).strip("\r\n")
    for output in map(_plain, metric_query.environment.logs(metric_query.metric.container)):
        if query.lstrip().startswith(_PATH_OPENINGS):
            if any(map(JsonPath(query).find, documents(output))):
                return True
        elif re.search(query, output, re.MULTILINE):
            return True
    return False


def _read_one(metric_query: MetricQuery, output: str) -> MetricValue:
    metric = metric_query.metric
    try:
        return metric_query.read(partial(_find, _plain(output), metric.time_unit))
    except NoValue as problem:
        if not isinstance(output, PartialOutput):
            raise
        raise InfrastructureFault(
            Reason.LOG_LOST,
            f"metric {metric.name!r}: only a part of the Job's output could be kept, and "
            f"{problem.cause}. Check the query, and have the Job print its result last.",
        ) from None


def _plain(output: str) -> str:
    return re.sub(r"\r\n?", "\n", _ANSI_SEQUENCE.sub("", output))


def _find(output: str, unit: str | None, query: str) -> float:
    is_path = query.lstrip().startswith(_PATH_OPENINGS)
    found = _by_path(output, query) if is_path else _by_pattern(output, query)
    return to_time(found, unit) if unit else to_number(found)


def _by_path(output: str, query: str) -> object:
    path = JsonPath(query)
    last = deque(filter(None, map(path.find, documents(output))), maxlen=1)
    if not last:
        raise _no_match(f"no JSON in the Job's output has {path}", output)
    return path.only(last[0])


def _by_pattern(output: str, query: str) -> str:
    try:
        last = deque(re.finditer(query, output, re.MULTILINE), maxlen=1)
    except re.error as error:
        raise Misconfigured(
            f"'{excerpt(query)}' is not a regular expression: {error}",
            "Correct it, or write a JSON path such as {.latency.p95}",
        ) from None
    if not last:
        raise _no_match(f"nothing in the Job's output matches '{excerpt(query)}'", output)
    match = last[0]
    group = next((n for n, text in enumerate(match.groups(), 1) if text is not None), 0)
    whole = _with_what_was_cut_off(match, group)
    if whole != match[group]:
        raise NoValue(
            f"the query reads only '{excerpt(match[group])}' of '{excerpt(whole)}'",
            "Capture all of it, with `unit` for a time, or spell out the rest in the pattern",
        )
    return match[group]


def _with_what_was_cut_off(match: re.Match[str], group: int) -> str:
    """The group, widened to the number it is part of: `[0-9.]+` must not read 1.2 from `1.2k`.

    Text that the pattern itself goes on to match was left out on purpose.
    """
    text, (start, end) = match.string, match.span(group)
    value = match[group]
    before, after = text[max(start - 40, 0) : start], text[end : end + 40]
    lead = r"[0-9]+\.?\Z"
    if start == match.start():
        lead += r"|(?<!\S)[-.]\Z" + (r"|[0-9]+,\Z" if re.match(r"[0-9]{3}\b", value) else "")
    head = re.search(lead, before) if value[:1].isdigit() else None
    tail = re.match(r"(?:[.,][0-9]|[^\W_])+", after) if end == match.end() else None
    return (head[0] if head else "") + value + (tail[0] if tail and value[-1:].strip() else "")


def _no_match(cause: str, output: str) -> NoValue:
    ending = excerpt(redact(output).rstrip()[-160:])
    return NoValue(
        f"{cause}; the output " + (f"ends '{ending}'" if ending else "is empty"),
        "Check the query against what the Job prints",
    )


def _combine(readings: Sequence[MetricValue], aggregator: Aggregator) -> MetricValue:
    """One reading for all pods, whose errors are taken to be independent."""
    value = AGGREGATORS[aggregator]([reading.value for reading in readings])
    errors = [reading.error for reading in readings if reading.error is not None]
    if not errors:
        return MetricValue(value)
    if aggregator in ("sum", "avg"):
        return MetricValue(value, math.hypot(*errors) / (len(errors) if aggregator == "avg" else 1))
    return next(reading for reading in reversed(readings) if reading.value == value)
