"""A parsed template, in the one form that both dialects compile to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kubetrial.files.templates import limits
from kubetrial.files.templates.scope import Scope


class Use(NamedTuple):
    """A place where a template reads its context, whether or not a rendering gets there."""

    path: tuple[str, ...]
    """Such as `("Values", "cpu")`, starting with a Go name. Empty for the whole context."""
    line: int


@dataclass(frozen=True)
class Template:
    """A parsed template of either dialect. It is immutable, so threads can share it."""

    uses: tuple[Use, ...]
    repeatable: bool
    """Whether it calls nothing that depends on time, chance or the cluster."""
    execute: Callable[[Scope], str]

    def render(self, scope: Scope) -> str:
        with limits.metered():
            return self.execute(scope)
