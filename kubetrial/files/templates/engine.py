"""Parses a template once, in the dialect of its file, and renders it within the limits."""

from collections.abc import Callable
from functools import lru_cache

from kubetrial.files.templates import limits
from kubetrial.files.templates.compiled import Template


@lru_cache(maxsize=1024)
def compile_template(dialect: str, text: str) -> Template:
    if "{{" not in text and (dialect == "go" or not ("{%" in text or "{#" in text)):
        return Template((), True, lambda scope: text)
    if len(text) > limits.MAX_SOURCE:
        raise limits.exceeded(f"{limits.MAX_SOURCE:,} characters")
    compile_text = _compiler(dialect)
    try:
        with limits.metered():
            return compile_text(text)
    except (RecursionError, SyntaxError, MemoryError):  # the last two from Python's own compiler
        raise limits.exceeded("nesting that can be parsed") from None


def _compiler(dialect: str) -> Callable[[str], Template]:
    """Imported on first use, so that commands that render nothing do not wait for the libraries."""
    if dialect == "go":
        from kubetrial.files.templates.go import compile_go

        return compile_go
    from kubetrial.files.templates.jinja import compile_jinja

    return compile_jinja
