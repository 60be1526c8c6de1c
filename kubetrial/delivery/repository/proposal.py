"""From changed objects to changed files: `propose`, and then `write` on what it returns."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from kubetrial.delivery.repository.discovery import Repository, checked_chart
from kubetrial.delivery.repository.helm import ChartWithValues
from kubetrial.delivery.repository.releases import Release, release_of
from kubetrial.delivery.repository.rendering import Rendering, SourceEditor, by_key
from kubetrial.delivery.repository.source import ObjectKey, Refusal, RenderError, Source
from kubetrial.delivery.repository.variables import advice_on_variables
from kubetrial.delivery.repository.workspace import FileChange, Workspace, is_read_only, write_all
from kubetrial.errors import InputError
from kubetrial.spec.objects import Object, Ref, annotations_of
from kubetrial.spec.objects.fields import (
    Conflict,
    FieldPath,
    at,
    carried_over,
    describe,
    differences,
)

log = logging.getLogger(__name__)

Pair = tuple[Object, Object]
"""A live object, and the same object with its new settings."""


class Mismatch(NamedTuple):
    """An image, or a tuned setting, that the files give another value than the cluster has."""

    ref: Ref
    path: FieldPath
    written: Any
    live: Any


@dataclass(frozen=True)
class Proposal:
    """Edits that are known to render the new settings and no other change. None is written yet."""

    folder: Path
    files: Sequence[FileChange]
    warnings: Sequence[str] = ()
    mismatches: Sequence[Mismatch] = ()
    edited_for: Mapping[Ref, set[Path]] = field(default_factory=dict)
    """By object, the files that were edited in the source that renders it."""

    def __post_init__(self) -> None:
        for change in self.files:
            if change.before is not None and is_read_only(change.path):
                raise Refusal(f"{change.path} is read-only; make it writable, or edit it by hand")

    @property
    def names(self) -> list[str]:
        return [str(change.path.relative_to(self.folder)) for change in self.files]

    def files_for(self, refs: Iterable[Ref]) -> set[Path]:
        return {path for ref in refs for path in self.edited_for.get(ref, ())}

    def write(self) -> None:
        write_all(self.files)


def propose(
    pairs: Sequence[Pair],
    folder: Path,
    *,
    values: Sequence[Path] = (),
    chart: Path | None = None,
    installed: Callable[[Release], Release] = lambda release: release,
) -> Proposal:
    """The edits in `folder` for any number of objects. Raises `Refusal` if one cannot be made.

    `installed` adds what the cluster knows of a Helm release, as `releases.as_installed` does.
    """
    with _workspace() as workspace:
        planner = _Planner(workspace, Repository(workspace, folder, values, chart), installed)
        for live, changed in pairs:
            if differences(live, changed):
                planner.add(live, changed)
        edited_for: dict[Ref, set[Path]] = {}
        for source, editor in planner.editors.items():
            so_far = workspace.changes()
            editor.edit()
            paths = {change.path for change in workspace.changes() if change not in so_far}
            edited_for |= dict.fromkeys(planner.objects_from(source), paths)
        for editor in planner.editors.values():  # two sources may have edited the same file
            editor.check()
        changes = workspace.changes()
        return Proposal(folder.resolve(), changes, planner.warnings, planner.mismatches, edited_for)


def propose_values(
    tuned: Object,
    release: Release,
    chart_name: str,
    folder: Path,
    *,
    values: Sequence[Path] = (),
    chart: Path | None = None,
) -> Proposal:
    """The same for an experiment that tuned a chart's values themselves."""
    with _workspace() as workspace:
        sources = Repository(workspace, folder, values, chart).helm_sources(release, chart_name)
        if not sources:
            raise Refusal(
                f"{folder} has no chart {chart_name}; `helm pull --untar` it, and pass --chart"
            )
        if len(sources) > 1:
            raise Refusal(f"it may be {_either(sources)}; choose with --values FILE")
        (source,) = sources
        editor = SourceEditor(workspace, source, by_key(source.render()))
        editor.wanted = by_key(source.render(tuned))
        for edit in source.assigning(list(_assignments(tuned)), source.values()):
            workspace.edit(source.edited_file, edit[source.edited_file])
        editor.check()
        return Proposal(folder.resolve(), workspace.changes())


def values_for(pairs: Sequence[Pair], release: Release, chart: Path | None) -> str:
    """A file of values that, given after the release's own, makes its chart render the changes."""
    with _workspace() as workspace:
        found = checked_chart(chart) if chart else release.unpack_chart(workspace.scratch / "chart")
        advice = "give --chart the chart's folder, which `helm pull --untar` makes"
        if found is None:
            raise Refusal(f"Helm's record of release {release.name} cannot be read; {advice}")
        workspace.edit(file := workspace.scratch / "values.yaml", "")
        source = ChartWithValues(workspace, release, found, (file,))
        try:
            editor = SourceEditor(workspace, source, by_key(source.render()))
            for live, changed in pairs:
                if (key := _key_in(editor.wanted, live)) is None:
                    raise RenderError(f"the chart does not render {Ref.of(live)}")
                _want(editor, key, live, changed)
        except RenderError as error:
            hint = "" if chart else f"; Helm's record has no subcharts, so {advice}"
            raise Refusal(f"{error}{hint}") from None
        editor.edit()
        return workspace.text(file) or "{}\n"


class _Planner:
    """Finds the source of each live object, and collects what each source should render."""

    def __init__(
        self, workspace: Workspace, repository: Repository, installed: Callable[[Release], Release]
    ) -> None:
        self._workspace, self._repository = workspace, repository
        self._helm_sources = cache(lambda release: repository.helm_sources(installed(release)))
        self._rendered = cache(self._render)
        self._taken: dict[tuple[Source, ObjectKey], Ref] = {}
        self.editors: dict[Source, SourceEditor] = {}
        self.warnings: list[str] = []
        self.mismatches: list[Mismatch] = []

    def add(self, live: Object, changed: Object) -> None:
        ref = Ref.of(live)
        if ref.kind == "Secret":
            raise Refusal(f"{ref} is secret, so it is not written to files; use --apply")
        source, key = self._source_of(live, changed)
        if (other := self._taken.setdefault((source, key), ref)) != ref:
            raise Refusal(f"{source} gives both {other} and {ref}; promote one of them")
        if source not in self.editors:
            self.editors[source] = SourceEditor(self._workspace, source, self._rendered(source))
        rendered, tuned = self._rendered(source)[key], differences(live, changed)
        if drift := _drift(rendered, live, changed):
            fields = ", ".join(map(describe, drift[:3]))
            self.warnings.append(f"{source} differs from the {ref} that was tuned, in {fields}")
        for path in drift:
            if (path in tuned or path[-1] == "image") and at(rendered, path) is not None:
                self.mismatches.append(Mismatch(ref, path, at(rendered, path), at(live, path)))
        _want(self.editors[source], key, live, changed)

    def objects_from(self, source: Source) -> list[Ref]:
        return [ref for (own_source, _), ref in self._taken.items() if own_source == source]

    def _source_of(self, live: Object, changed: Object) -> tuple[Source, ObjectKey]:
        """Of several, the one that names the namespace, and then the one most like the cluster."""
        ref, release = Ref.of(live), release_of(live)
        sources: list[Source] = list(self._helm_sources(release)) if release else []
        if "meta.helm.sh/release-name" not in annotations_of(live):
            sources += self._repository.plain_sources(ObjectKey.of(live).name)
        ranks = {}
        for source in sources:
            if key := _key_in(self._rendered(source), live):
                drift = _drift(self._rendered(source)[key], live, changed)
                ranks[source, key] = (not key.namespace, len(drift))
                log.debug("%s renders %s, with %d fields unlike it", source, ref, len(drift))
        if not ranks:
            notes = list(self._repository.passed_over)
            if self._repository.only_helm and not release:
                notes = ["it belongs to no Helm release; drop --values and --chart"]
            elif release and not sources:
                notes.append(f"for release {release.name}, pass --chart and --values")
            listed = "".join(f"\n  {note}" for note in notes[-5:])
            raise Refusal(f"nothing in {self._repository.folder} renders {ref}{listed}")
        best = [found for found, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1:
            raise Refusal(
                f"{ref} may come from {_either([source for source, _ in best])}; "
                "give --write a narrower folder, or --values the file"
            )
        return best[0]

    def _render(self, source: Source) -> Rendering:
        try:
            return by_key(source.render())
        except InputError as error:
            said = str(error) if str(source) in str(error) else f"{source}: {error}"
            self._repository.passed_over[said] = None
            return {}


@contextmanager
def _workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="kubetrial-") as scratch:
        yield Workspace(Path(scratch).resolve())


def _key_in(rendering: Rendering, live: Object) -> ObjectKey | None:
    key = ObjectKey.of(live)
    return next((each for each in (key, key._replace(namespace="")) if each in rendering), None)


def _want(editor: SourceEditor, key: ObjectKey, live: Object, changed: Object) -> None:
    if advice := advice_on_variables(editor.wanted[key], live, changed):
        raise Refusal(
            f"{editor.source} leaves settings of {key} to variables, which are filled in when it "
            f"is deployed; {advice}"
        )
    try:
        editor.wanted[key] = carried_over(live, changed, editor.wanted[key])
    except Conflict as conflict:
        raise Refusal(
            f"{editor.source} gives another {key} than was tuned: {conflict}; "
            "deploy it, and tune again"
        ) from None


def _drift(rendered: Object, live: Object, changed: Object) -> list[FieldPath]:
    """Fields that the files set otherwise than the cluster. What the server adds does not count."""
    tuned, unlike_changed = differences(live, changed), differences(rendered, changed)
    return [
        path
        for path, (written, _) in differences(rendered, live).items()
        if path in unlike_changed
        and (written not in (None, "", False) or path in tuned)
        and path[0] in ("spec", "data")
        and "annotations" not in path
    ]


def _assignments(
    values: Object, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _assignments(value, (*path, key))
        else:
            yield (*path, key), value


def _either(sources: Sequence[Source]) -> str:
    return " or ".join(map(str, sources[:4]))
