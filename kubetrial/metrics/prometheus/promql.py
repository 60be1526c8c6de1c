"""Writing selectors, and finding those of a query, which decide the scrapes to wait for."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

import promql_parser as ast

_OPERATORS = (
    (ast.MatchOp.Equal, "="),
    (ast.MatchOp.NotEqual, "!="),
    (ast.MatchOp.Re, "=~"),
    (ast.MatchOp.NotRe, "!~"),
)


@dataclass(frozen=True)
class SeriesSelector:
    """One selector of a query."""

    name: str
    matchers: tuple[str, ...] = ()
    reach: float = 0
    """How many seconds back it looks, or 0 if it reads only the latest sample."""

    @classmethod
    def of(cls, name: str, labels: Mapping[str, str]) -> "SeriesSelector":
        return cls(name, tuple(matcher(label, "=", value) for label, value in labels.items()))

    def over(self, seconds: float) -> str:
        return f"{self}[{max(round(seconds * 1000), 1)}ms]"

    def __str__(self) -> str:
        return self.name + (f"{{{','.join(self.matchers)}}}" if self.matchers else "")


def selections(query: str) -> list[SeriesSelector] | None:
    """The selectors that read up to the time of evaluation, or None if the query does not parse.

    >>> [(str(s), s.reach) for s in selections('rate(a{b="c"}[1m]) / d - d offset 1h')]
    [('a{b="c"}', 60.0), ('d', 0)]
    """
    try:
        tree = ast.parse(query)
    except ValueError:
        return None
    return list(dict.fromkeys(_selections(tree, 0)))


def _selections(node: ast.Expr, reach: float) -> Iterable[SeriesSelector]:
    match node:
        case ast.VectorSelector() | ast.SubqueryExpr() if _is_pinned_to_the_past(node):
            return
        case ast.VectorSelector():
            yield SeriesSelector(
                node.name or "", tuple(map(_written, node.matchers.matchers)), reach
            )
        case ast.MatrixSelector():
            yield from _selections(node.vector_selector, reach + node.range.total_seconds())
        case ast.SubqueryExpr():
            yield from _selections(node.expr, reach + (node.range or timedelta()).total_seconds())
        case ast.Call(args=[ast.MatrixSelector() as last]) if node.func.name == "last_over_time":
            yield from _selections(last.vector_selector, reach)
        case _:
            for child in _children(node):
                yield from _selections(child, reach)


def _children(node: ast.Expr) -> list[ast.Expr]:
    match node:
        case ast.Call():
            return node.args
        case ast.BinaryExpr():
            return [node.lhs, node.rhs]
        case ast.AggregateExpr():
            return [node.expr] if node.param is None else [node.param, node.expr]
        case ast.ParenExpr() | ast.UnaryExpr():
            return [node.expr]
        case _:
            return []


def _is_pinned_to_the_past(node: ast.VectorSelector | ast.SubqueryExpr) -> bool:
    fixed = node.at is not None and node.at.at is not None
    return fixed or (node.offset or timedelta()) > timedelta()


def _written(parsed: ast.Matcher) -> str:
    """The parser's own printing leaves quotes and backslashes unescaped."""
    operator = next(text for op, text in _OPERATORS if op == parsed.op)
    return matcher(parsed.name, operator, parsed.value)


def one_of(label: str, values: Iterable[str]) -> str:
    """A matcher for the series whose label has any of these very values."""
    return matcher(label, "=~", "|".join(map(re.escape, sorted(values))))


def matcher(label: str, operator: str, value: str) -> str:
    """A matcher such as `pod="web"`, in which the value stays text whatever it holds."""
    name = label if label.isascii() and label.isidentifier() else _quoted(label)
    return f"{name}{operator}{_quoted(value)}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
