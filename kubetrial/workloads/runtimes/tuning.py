"""Recognises a container's runtime, and renders that runtime's edits as Jinja2 templates.

The templates end up inside a YAML patch that is itself a template. They use `{% if %}` and
`{% raw %}` rather than string literals, whose quotes YAML would escape.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import Template
from typing import NamedTuple

from kubetrial.spec.objects import Object
from kubetrial.workloads.runtimes import go, gunicorn, jvm, nginx, node, uvicorn
from kubetrial.workloads.runtimes.container import Amount, Container
from kubetrial.workloads.runtimes.model import Replace, Runtime, RuntimePlan
from kubetrial.workloads.runtimes.process import Process
from kubetrial.workloads.runtimes.sources import ConfigMaps, Sources
from kubetrial.workloads.runtimes.text import TextField, TextRange

log = logging.getLogger(__name__)

RUNTIMES = tuple(module.RUNTIME for module in (jvm, node, gunicorn, uvicorn, nginx, go))


@dataclass(frozen=True)
class Changes:
    """Holds what a patch must set. Every string in it is a Jinja2 template."""

    container: Object
    """The whole of `command` or `args` if it changes, and the entries of `env` that do."""
    config_maps: dict[str, dict[str, str]]
    """The keys that change, by the ConfigMap's name."""


class _Rewrite(NamedTuple):
    """A rewrite is an edit for which the place and today's text have been looked up."""

    span: TextRange
    template: str
    today: str


class Tuning:
    """Lists one container's runtime settings, and writes the changes that apply them."""

    def __init__(
        self,
        runtime: str,
        plan: RuntimePlan,
        spec: Object,
        sources: Sources,
        amounts: Mapping[str, Amount],
    ) -> None:
        self.runtime = runtime
        self.settings = tuple(plan.settings)
        self.notes = tuple(plan.notes)
        self.min_memory_mib = min(plan.min_memory_mib, amounts["memory"].today)
        self._plan, self.cap_mib, self.workers = plan, plan.cap_mib, plan.workers
        self._spec, self._written, self._amounts = spec, sources.written, amounts
        self._rewrites = list(_rewrites(plan, sources))
        self._today: dict[str, int | str] = {name: a.today for name, a in amounts.items()}
        self._today |= {setting.name: setting.baseline for setting in self.settings}

    def needed_of(self, peak_mib: float) -> float:
        """How much of a live container's peak it would need under any of the settings to try.

        A heap fills what it is given, and each worker holds the same again.
        """
        heap = self.cap_mib if self._plan.fills_cap else 0
        return max(peak_mib - heap, 0) / self.workers

    def render(self, expressions: Mapping[str, str]) -> Changes:
        """The changes, given a Jinja2 expression for each setting, such as `values.workers`."""
        given = {name: amount.expression for name, amount in self._amounts.items()}
        operands = {name: _operand(text) for name, text in (given | dict(expressions)).items()}
        derived = [rewrite for rewrite in self._rewrites if not self._is_direct(rewrite)]
        names = {name for r in derived for name in Template(r.template).get_identifiers()}
        names = names or set(self._amounts)  # A constant applies once the resources change.
        unchanged = " and ".join(f"{operands[n]} == {self._today[n]!r}" for n in sorted(names))
        by_place: dict[TextField, list[tuple[TextRange, str]]] = defaultdict(list)
        for rewrite in self._rewrites:
            text = Template(rewrite.template).substitute(operands)
            if rewrite in derived:
                today = _literal(rewrite.today)
                text = f"{{% if {unchanged} %}}{today}{{% else %}}{text}{{% endif %}}"
            by_place[rewrite.span.place].append((rewrite.span, text))
        texts = {place: _splice(self._written.get(place, ""), e) for place, e in by_place.items()}
        return _changes(self._spec, texts)

    def _is_direct(self, rewrite: _Rewrite) -> bool:
        """Whether it only prints a setting, whose baseline is today's text."""
        name = re.fullmatch(r"\{\{ \$(\w+) \}\}", rewrite.template)
        return name is not None and str(self._today[name[1]]) == rewrite.today


def find_tuning(
    container: Object,
    *,
    memory: Amount,
    cpu: Amount,
    config_maps: ConfigMaps | None = None,
    volumes: Sequence[Object] = (),
    process: Process | None = None,
) -> Tuning | None:
    """The runtime settings of a container's spec, or None if its runtime is not one that we know.

    `memory` is in MiB and `cpu` in millicores. `config_maps` has each ConfigMap's data by name,
    `volumes` are the pod's, and `process` is what a running container showed.
    """
    sources = Sources(container, config_maps or {}, volumes, process)
    view = Container(container, sources, process, memory, cpu)
    runtime = next(_recognise(view), None)
    log.debug("container %s runs %s", container.get("name"), runtime and runtime.name)
    if runtime is None:
        return None
    amounts = {"memory": memory, "cpu": cpu}
    return Tuning(runtime.name, runtime.plan(view), container, sources, amounts)


def _recognise(container: Container) -> Iterator[Runtime]:
    """The runtimes that it may be, likeliest first. A script's last program is its server."""
    started = [runtime for runtime in RUNTIMES if container.starts(runtime.programs)]
    yield from sorted(started, key=lambda runtime: -container.starts(runtime.programs))
    yield from (r for r in RUNTIMES if re.fullmatch(f"(.*/)?({r.images})", container.image))
    names = [*container.variables, *(entry["name"] for entry in container.spec.get("env") or ())]
    yield from (r for r in RUNTIMES if any(re.fullmatch(r.variables, name) for name in names))


def _rewrites(plan: RuntimePlan, sources: Sources) -> Iterator[_Rewrite]:
    seen: set[TextRange] = set()
    for edit in plan.edits:
        if isinstance(edit, Replace):
            span = edit.span
            if span not in seen:  # One variable can be the value of both -Xms and -Xmx.
                today = sources.written[span.place][span.start : span.end]
                yield _Rewrite(span, edit.template, today)
        else:
            place = sources.places.get(edit.variable) or TextField("env", edit.variable)
            end = len(sources.written.get(place, ""))
            span = TextRange(place, end, end)
            space = " " if end or span in seen else ""
            yield _Rewrite(span, space + edit.template, edit.today and space + edit.today)
        seen.add(span)


def _operand(expression: str) -> str:
    bare = expression.strip().removeprefix("{{").removesuffix("}}").strip()
    return bare if re.fullmatch(r"[\w.]+", bare) else f"({bare})"


def _literal(text: str) -> str:
    """A template that prints this text."""
    return re.sub(r"\{(?=[{%#]|\Z)", "{% raw %}{{% endraw %}", text)


def _splice(written: str, edits: list[tuple[TextRange, str]]) -> str:
    parts, position = [], 0
    for span, template in sorted(edits, key=lambda edit: edit[0]):
        parts += [_literal(written[position : span.start]), template]
        position = span.end
    return "".join([*parts, _literal(written[position:])])


def _changes(spec: Object, texts: Mapping[TextField, str]) -> Changes:
    changes = Changes({}, {})
    for place, text in texts.items():
        if place.field == "configMap":
            changes.config_maps.setdefault(place.config_map, {})[place.key] = text
        elif place.field == "env":
            changes.container.setdefault("env", []).append({"name": place.key, "value": text})
        else:
            words = [_literal(word) for word in spec[place.field]]
            changes.container.setdefault(place.field, words)[int(place.key)] = text
    return changes
