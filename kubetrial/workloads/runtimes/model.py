"""The interface between a runtime's module and the rest of kubetrial.

An edit's new text is Jinja2, in which `$memory` (MiB), `$cpu` (millicores) and `$` with a setting's
name stand for a trial's values. A runtime need not reproduce today's text: while all of those are
at today's values, its edits are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.text import TextRange


@dataclass(frozen=True)
class Setting:
    """A setting is a parameter to search over, with either a range or choices."""

    name: str
    description: str
    baseline: int | str
    low: int = 0
    high: int = 0
    step: int = 1
    choices: tuple[str, ...] = ()
    unit: str = ""
    is_heap: bool = False
    """Whether it is a share of the container's memory, which the program tends to fill."""


class Replace(NamedTuple):
    """Replaces a value where it is written."""

    span: TextRange
    template: str


class Append(NamedTuple):
    """Adds a word to an environment variable, and creates the variable if it is not set."""

    variable: str
    template: str
    today: str = ""
    """What to add at today's values, for a variable that may not be empty."""


@dataclass
class RuntimePlan:
    """A plan says what to tune in one container, and how a trial's values get there."""

    settings: list[Setting] = field(default_factory=list)
    edits: list[Replace | Append] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, on what follows the resources and what cannot be changed."""
    min_memory_mib: int = 0
    """The lowest limit under which the runtime starts, and its heap has the room that it needs."""
    cap_mib: int = 0
    """Today's cap on the heap, if it has one that is known."""
    fills_cap: bool = False
    """Whether the heap grows to whatever it is given, and that cap falls with the memory."""
    workers: int = 1
    """How many processes hold a copy of the application today, if trials may have fewer."""


@dataclass(frozen=True)
class Runtime:
    """A runtime says how to recognise a kind of process, and how to tune it.

    The three patterns are regular expressions for whole names. A program on the command line is
    the best evidence, then the image's name, and then the name of a variable.
    """

    name: str
    plan: Callable[[Container], RuntimePlan]
    programs: str
    images: str
    variables: str
