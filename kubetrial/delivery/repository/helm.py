"""Helm releases: a chart and its files of values, of which the last one is edited.

Which value sets a field is a guess. Charts name their values freely, but nearly always after the
field (`resources`, `replicaCount`, `extraEnv`), or else the value's text shows in the field.
"""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kubetrial.delivery.repository.releases import Release
from kubetrial.delivery.repository.source import (
    Difference,
    Document,
    Edit,
    Refusal,
    RenderError,
    run_renderer,
    with_value,
)
from kubetrial.delivery.repository.substitution import affinity, nodes, substitutions, words
from kubetrial.delivery.repository.workspace import Workspace, files_under
from kubetrial.files.syntax import as_yaml
from kubetrial.spec.objects import Object
from kubetrial.spec.objects.fields import (
    ORDER,
    FieldPath,
    KeyedItem,
    at,
    copied,
    differences,
    leaves,
)

_VALUES_KIND = "KubetrialValues"
_VALUES_TEMPLATE = f"""apiVersion: v1
kind: {_VALUES_KIND}
metadata: {{name: values}}
values: {{{{ toJson .Values }}}}
"""

Assignments = list[tuple[FieldPath, Any]]


@dataclass(frozen=True)
class ChartWithValues:
    """A chart as one release renders it. With no files of values, the chart's own is edited."""

    workspace: Workspace
    release: Release
    chart: Path
    files: Sequence[Path] = ()
    refusal: str = ""
    """Why it may be rendered but not edited."""

    def __str__(self) -> str:
        return f"the chart {self.chart.name} with {self.edited_file}"

    @property
    def edited_file(self) -> Path:
        return self.files[-1] if self.files else self.chart / "values.yaml"

    def render(self, extra_values: Object | None = None) -> list[Object]:
        return [obj for obj in self._template(extra_values) if obj["kind"] != _VALUES_KIND]

    def edits(self, difference: Difference) -> Iterator[Edit]:
        values = self.values()
        for assignments in candidates(values, self._paths_read, difference):
            yield from self.assigning(assignments, values)

    def assigning(self, assignments: Assignments, values: Object) -> Iterator[Edit]:
        """Helm replaces lists whole, so a change within one brings all of it into the file."""
        if self.refusal:
            raise Refusal(self.refusal)
        document = Document(self.workspace, self.edited_file)
        data = document.data
        for path, value in assignments:
            values = with_value(values, path, value)
            first_list = next((i for i, s in enumerate(path) if isinstance(s, int)), len(path))
            keys = path[:first_list]
            # Only a null takes away what a default sets.
            model = values if at(values, keys) is not None else with_value({}, keys[:-1], {})
            data = copied(model, keys, data, as_patch=bool(self.files))
        yield from document.holding(data)

    def values(self) -> Object:
        """As Helm merges them, with the defaults of subcharts."""
        found = (obj["values"] for obj in self._template(None) if obj["kind"] == _VALUES_KIND)
        return next(found, None) or {}

    @cached_property
    def _paths_read(self) -> list[FieldPath]:
        texts = (file.read_text(errors="replace") for file in files_under(self.chart / "templates"))
        found = {name for text in texts for name in re.findall(r"\.Values\.([\w.]*\w)", text)}
        return [tuple(name.split(".")) for name in sorted(found)]

    @cached_property
    def _command(self) -> list[str | Path]:
        if not (program := shutil.which("helm")):
            raise Refusal(f"put `helm` on PATH, to render {self.chart}")
        self.workspace.mirror([*self.files, *_chart_files(self.chart)])
        chart = self.workspace.mirrored(self.chart)
        (chart / "templates").mkdir(exist_ok=True)
        (chart / "templates/kubetrial-values.yaml").write_text(_VALUES_TEMPLATE)
        # What the release was given lies under the files, for a value that only `--set` supplies.
        files = [self._scratch_file(self.release.values or {})]
        files += map(self.workspace.mirrored, self.files)
        options = [f"--namespace={self.release.namespace}", "--skip-tests"]
        return [program, "template", *options, *(f"--values={file}" for file in files)]

    def _template(self, extra_values: Object | None) -> list[Object]:
        extra = [f"--values={self._scratch_file(extra_values)}"] if extra_values else []
        command = [*self._command, *extra, "--", self.release.name]
        try:
            return run_renderer([*command, self.workspace.mirrored(self.chart)], self.workspace)
        except RenderError as error:
            said = str(error).partition(" Use --debug")[0]
            raise RenderError(said.strip()) from None

    def _scratch_file(self, values: Object) -> Path:
        file = Path(tempfile.mkdtemp(dir=self.workspace.scratch), "values.yaml")
        file.write_text(as_yaml(values), encoding="utf-8")
        return file


def _chart_files(chart: Path) -> Iterator[Path]:
    """Subcharts are often links to folders beside the chart."""
    yield from files_under(chart)
    for subchart in chart.glob("charts/*"):
        if subchart.is_symlink() and not chart.resolve().is_relative_to(subchart.resolve()):
            yield from _chart_files(subchart)


_SYNONYMS = {"data": ("config", "env", "setting"), "env": ("environment",), "args": ("flag",)}
_STRUCTURE = {"spec", "template", "jobTemplate", "containers", "initContainers", "metadata"}
_MOST = 60


def candidates(values: Object, unset: Iterable[FieldPath], diff: Difference) -> list[Assignments]:
    """`unset` are the paths that the templates read, which may have no default."""
    known = dict.fromkeys(unset) | dict(nodes(values))
    scored = [
        (affinity(path, diff) + 2, [(path, value)]) for path, value in substitutions(values, diff)
    ]
    for length, step in enumerate(diff.path, start=1):
        if not isinstance(step, str) or step in _STRUCTURE:
            continue
        names = [words(name) for name in (step, *_SYNONYMS.get(step, ()))]
        for path, value in known.items():
            if isinstance(path[-1], str) and any(name <= words(path[-1]) for name in names):
                shows = value and not differences(value, at(diff.rendered, diff.path[:length]))
                score = affinity(path, diff) + (5 if shows else 0)
                scored += ((score, each) for each in _named_after(path, value, diff, length))
    ranked = [each for _, each in sorted(scored, key=lambda pair: -pair[0]) if each]
    return [each for i, each in enumerate(ranked[:_MOST]) if each not in ranked[:i]]


def _named_after(
    path: FieldPath, value: Any, diff: Difference, length: int
) -> Iterator[Assignments]:
    """For a value that may stand for the first `length` steps of the field's path."""
    have, want = (at(obj, diff.path[:length]) for obj in (diff.rendered, diff.wanted))
    rest = diff.path[length:]
    if rest and isinstance(item := rest[0], KeyedItem):
        if value is None or isinstance(value, list):
            yield [(path, copied(want, rest[:1], value))]
        if value is None or isinstance(value, dict):
            yield [((*path, item.value), at(want, (item, "value")))]
            yield [((*path, item.value), {"value": at(want, (item, "value"))})]
    elif rest and all(isinstance(step, str) for step in rest):
        if value is None or isinstance(value, dict):
            changed = differences({diff.path[length - 1]: have}, {diff.path[length - 1]: want})
            yield [((*path, *p[1:]), now) for p, (_, now) in changed.items() if _only_keys(p)]
            # Setting any part may turn off a preset that gave the rest.
            yield [((*path, *p), now) for p, now in leaves(want) if _only_keys(p)]
    elif isinstance(want, list):
        if value is None or isinstance(value, list):
            yield [(path, want)]
            yield [(path, [*(value or ()), *(each for each in want if each not in (have or ()))])]
    elif not rest and not isinstance(value, dict | list | bool):
        yield [(path, want)]


def _only_keys(path: FieldPath) -> bool:
    return all(isinstance(step, str) and step != ORDER for step in path)
