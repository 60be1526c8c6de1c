"""Narrows Jinja2's sandbox to known methods, and holds all that repeats or grows to the limits."""

from collections.abc import Iterable, Iterator
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from kubetrial.files.templates import limits
from kubetrial.files.templates.data import Absent, TemplateValue
from kubetrial.files.templates.usage import Unmeasured

_METHODS = (
    "capitalize count endswith find get index items join keys ljust lower lstrip removeprefix "
    "removesuffix replace rjust rsplit rstrip split splitlines startswith strip title upper values "
    "zfill"
)


class Sandbox(ImmutableSandboxedEnvironment):
    """The Jinja2 environment for users' templates, with limits on their time and memory."""

    intercepted_binops = frozenset({"*", "**", "%", "+"})

    def install(self, filters: dict[str, Any], functions: dict[str, Any]) -> None:
        self.filters = filters | {"_settled": _settled, "_counted": _counted}
        self.globals = functions

    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        kept, size = [], 0
        for part in parts:
            limits.allow(size := size + len(part))
            kept.append(part)
        return "".join(kept)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, TemplateValue):
            try:
                if isinstance(found := obj.member(attribute), Unmeasured):
                    return self.undefined(found.problem())
                if not isinstance(found, Absent):
                    return found
            except KeyError:
                pass
        elif isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        if isinstance(obj, LoopContext | Namespace | jinja2.Undefined):
            return super().getattr(obj, attribute)
        if attribute in _METHODS.split() and hasattr(obj, attribute):
            return getattr(obj, attribute)
        return self.undefined(f"there is no `{attribute}`")

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str):
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        owner = getattr(function, "__self__", None)
        method = function.__name__ if isinstance(owner, str) else ""
        limits.foresee(method, (owner, *arguments))
        return _settled(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sequence = any(isinstance(side, str | list | tuple) for side in (left, right))
        if operator == "*" and sequence:
            limits.foresee("repeat", (left, right))
        elif operator == "%" and sequence:
            limits.foresee("format", (left, *(right if isinstance(right, tuple) else (right,))))
        elif operator == "**" and isinstance(right, int) and right > limits.MAX_BITS:
            raise limits.exceeded(f"{limits.MAX_BITS:,} bits in a number")
        return _settled(super().call_binop(context, operator, left, right))


def _settled(value: Any) -> Any:
    """A value that has been counted and weighed, for which a lazy one must first be drawn out."""
    limits.step()
    return limits.weighed(list(_counted(value)) if isinstance(value, Iterator) else value)


def _counted(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        limits.step()
        yield item


class Instrument(NodeTransformer):
    """Adds the limits where the sandbox has no hook: loops, `~`, literals and filters' results."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", node.iter)
        match node:
            case nodes.Concat() | nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _through("_settled", node)
            case nodes.Filter(node=nodes.Expr()):
                return _through("_settled", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)
