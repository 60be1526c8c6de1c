"""Walks a Go template's syntax to see what it reads and calls, following `with` and variables.

gotpl has no hooks for printing or looping, so the walk also finds where to write ours in.
"""

from gotpl.parse import nodes

from kubetrial.files.templates.compiled import Use

_Path = tuple[str, ...] | None
"""Where in the context a value comes from, if that can be told."""


class GoAnalysis:
    """Finds the fields and functions that one Go template uses, and where to count its steps."""

    def __init__(self, text: str, parsed: nodes.ParsedTemplate) -> None:
        self.uses: list[Use] = []
        self.called: set[str] = set()
        self._hooks: list[tuple[int, str]] = []
        self._source = text.encode()
        self._list(parsed.root, (), {"$": ()})
        for definition in parsed.definitions:
            self._repeated(definition.body)
            self._list(definition.body, None, {})

    def instrumented(self) -> str:
        """The text with `_show` on all that is printed, and `_step` in all that repeats."""
        source = self._source
        for position, addition in sorted(self._hooks, reverse=True):
            source = source[:position] + addition.encode() + source[position:]
        return source.decode()

    def _repeated(self, body: nodes.ListNode) -> None:
        first = next((n for n in body.nodes if not isinstance(n, nodes.TextNode)), None)
        if first is not None:
            start = self._source.rindex(b"{{", 0, first.start + 2)
            trim = "- " if self._source[start + 2 : start + 4].rstrip() == b"-" else ""
            self._hooks.append((start, f"{{{{{trim}_step}}}}"))

    def _list(self, body: nodes.ListNode | None, dot: _Path, outer: dict[str, _Path]) -> None:
        variables = dict(outer)
        for node in body.nodes if body else ():
            if (pipeline := getattr(node, "pipeline", None)) is None:
                continue
            path = self._pipeline(pipeline, dot, variables)
            if isinstance(node, nodes.RangeNode):
                path = None
                self._repeated(node.body)
            variables |= {variable.name: path for variable in pipeline.declarations}
            if isinstance(node, nodes.ActionNode) and not pipeline.declarations:
                self._hooks.append((pipeline.commands[-1].end, " | _show "))
            if isinstance(node, nodes.IfNode | nodes.WithNode | nodes.RangeNode):
                self._list(node.body, dot if isinstance(node, nodes.IfNode) else path, variables)
                self._list(node.else_body, dot, variables)

    def _pipeline(self, pipeline: nodes.PipeNode, dot: _Path, variables: dict[str, _Path]) -> _Path:
        path: _Path = None
        for command in pipeline.commands:
            paths = [self._term(term, dot, variables) for term in command.arguments]
            path = paths[0] if len(paths) == 1 else None
            match command.arguments:
                case (nodes.IdentifierNode("index" | "get"), _, nodes.StringNode() as key, *_):
                    self._use(paths[1], (key.value,), key.start)
        return path

    def _term(self, term: nodes.TermNode, dot: _Path, variables: dict[str, _Path]) -> _Path:
        match term:
            case nodes.IdentifierNode():
                self.called.add(term.name)
            case nodes.DotNode():
                return self._use(dot, (), term.start)
            case nodes.FieldNode():
                rooted = dot is None and term.fields[0] == "Values"  # as in a named template
                return self._use(() if rooted else dot, term.fields, term.start)
            case nodes.VariableNode():
                return self._use(variables.get(term.name), term.fields, term.start)
            case nodes.ParenthesizedNode():
                inner = self._pipeline(term.pipeline, dot, variables)
                return self._use(inner, term.fields, term.start)
        return None

    def _use(self, base: _Path, fields: tuple[str, ...], position: int) -> _Path:
        if base is None:
            return None
        self.uses.append(Use((*base, *fields), self._source.count(b"\n", 0, position) + 1))
        return (*base, *fields)
