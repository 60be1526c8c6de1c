"""What a runtime's module can learn about a container, without caring where each thing is set."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kubetrial.spec.objects import Object, dig
from kubetrial.workloads.runtimes.process import READ_VARIABLES, Process
from kubetrial.workloads.runtimes.sources import Sources
from kubetrial.workloads.runtimes.text import Text

# What may come before a program's name: a separator, or something that starts other programs.
_BEFORE_PROGRAM = (
    r"(?:^|[;&|\n(]|(?:^|\s)(?:-[a-z]*c|-m|--)\s|\b[A-Z_]+=(?:\"[^\"]*\"|\S*)\s"
    r"|(?:\bexec|\benv|\brun|\btini|-init|-instrument|\.sh|\bpython[\d.]*)\s)[ \t]*\"?(?:\S*/)?"
)


class Amount(NamedTuple):
    """An amount is a container's limit, or its request if it has none, in a trial and today."""

    expression: str
    today: int
    kept: bool = False
    """Whether nothing supports a lower limit, so that what follows the limit must stay too."""
    seen: int = 0
    """Where production's evidence is what supports one, the peak that no cap may fall below."""


class Container:
    """Shows a container as its process sees it, with variables expanded and ConfigMaps read."""

    def __init__(
        self, spec: Object, sources: Sources, process: Process | None, memory: Amount, cpu: Amount
    ) -> None:
        self.spec, self._sources = spec, sources
        self.memory, self.cpu = memory, cpu
        self.process = process
        """None if no running container could be looked into."""
        self.command = sources.declared_command()
        real_words = process.command_line if process and not spec.get("command") else ()
        self._process = sources.command([Text.of(word) for word in real_words])
        self.variables, self.files, self.file = sources.variables, sources.files, sources.file

    @property
    def may_search(self) -> bool:
        """Whether settings that change its need for memory, such as its workers, may be tried.

        Production's evidence is of today's settings, so only a load that covers all can judge them.
        """
        return not (self.memory.kept or self.memory.seen)

    @property
    def image(self) -> str:
        """The image's name with no registry and no tag, such as `library/node`."""
        return re.sub(r"^[^/]*[.:][^/]*/|(:[^/@]*)?(@.*)?$", "", self.spec.get("image", ""))

    def has_limit(self, resource: str) -> bool:
        return dig(self.spec, "resources", "limits", resource) is not None

    def variable(self, name: str) -> Text:
        """The variable's value, which is empty if it is not set or cannot be read."""
        return self.variables.get(name, Text())

    def is_unset(self, variable: str) -> bool:
        """Whether neither the spec nor a running container shows the variable."""
        return variable not in self._sources.places

    def can_add_to(self, variable: str) -> bool:
        """Whether the variable is set in the spec or in a ConfigMap, or was seen to be unset."""
        if variable in self._sources.places:
            return self._sources.places[variable] is not None
        return self.process is not None and bool(re.fullmatch(READ_VARIABLES, variable))

    def starts(self, program: str) -> int:
        """How far along its command line the container starts the program, or 0 if it does not."""
        lines = f"{self.command.value}\n{self._process.value}"
        return _end_of(f"(?:{program}):?", lines)  # A server may rename itself `nginx: master`.

    def shows_arguments(self, program: str) -> bool:
        """Whether the program's arguments are known. The image's own command is not in the spec."""
        return any(_end_of(program, line.value) for line in (self.command, self._process))

    def flags(
        self, program: str, pattern: str, *, until: str = "", passed_on: Iterable[Text] = ()
    ) -> list[Text]:
        """The pattern's first group, for each match in the program's arguments.

        `until` matches where the program's own arguments end. `passed_on` are texts that the
        image's entrypoint may add to them, such as JAVA_OPTS. The real command line has the last
        word, and a value in it that is traced to nothing comes back with no span.
        """
        declared = _arguments(program, self.command, until).find(pattern)
        candidates = [*(found for text in passed_on for found in text.find(pattern)), *declared]
        if not _end_of(program, self._process.value):
            return declared if _end_of(program, self.command.value) else candidates
        by_value = {found.value: found for found in candidates}
        real = _arguments(program, self._process, until).find(pattern)
        return [found if found.span else by_value.get(found.value, found) for found in real]


def _end_of(program: str, line: str) -> int:
    matches = re.finditer(rf"{_BEFORE_PROGRAM}(?:{program})\"?(?![^\s;])", line)
    return max((match.end() for match in matches), default=0)


def _arguments(program: str, line: Text, until: str) -> Text:
    rest = line.cut(_end_of(program, line.value))
    end = re.search(until, rest.value) if until else None
    return rest.cut(0, end.end()) if end else rest
