"""Finds the sources in a folder that might render a live object."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kubetrial.delivery.repository.helm import ChartWithValues
from kubetrial.delivery.repository.kustomizations import Kustomizations, kustomization_in
from kubetrial.delivery.repository.kustomize import Overlay
from kubetrial.delivery.repository.releases import Release
from kubetrial.delivery.repository.source import ManifestFile, Refusal, Source
from kubetrial.delivery.repository.workspace import Workspace, files_under
from kubetrial.errors import InputError
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.objects.fields import leaves

log = logging.getLogger(__name__)

_MOST_VALUES_FILES = 30


class Repository:
    """The manifests, overlays, charts and files of values in the folder that may be written."""

    def __init__(
        self, workspace: Workspace, folder: Path, values: Sequence[Path], chart: Path | None
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; give --write the one with your manifests")
        self.folder, self._workspace = folder.resolve(), workspace
        self._values = tuple(self._values_file(file) for file in values)
        self._chart = chart and checked_chart(chart)
        if self._values and not self._values[-1].is_relative_to(self.folder):
            raise InputError(f"{values[-1]} is outside {folder}, and only that folder is written")
        self._layout = Kustomizations(workspace, self.folder)
        self._files = list(files_under(self.folder))
        self.passed_over: dict[str, None] = {}
        """What might have been a source, and why it was not looked into."""

    @property
    def only_helm(self) -> bool:
        return bool(self._values or self._chart)

    def plain_sources(self, name: str) -> Iterator[Source]:
        """The overlays and manifests that mention such a name."""
        if self.only_helm:
            return
        named = [self.folder] if kustomization_in(self.folder) else []
        inside = [each for each in self._layout.overlays if each.is_relative_to(self.folder)]
        for folder in dict.fromkeys([*named, *inside]):
            overlay, downloads = (
                Overlay(self._workspace, folder, self._layout),
                self._layout.downloads,
            )
            if downloads(folder) and folder != self.folder:
                self.passed_over[f"{folder} has a remote base; give --write that very folder"] = (
                    None
                )
            elif downloads(folder) or overlay.names_within(name) or self._inflates_chart(folder):
                yield overlay
        for file in self._loose_files:
            try:
                if name in (self._workspace.text(file) or ""):
                    yield ManifestFile(self._workspace, file)
            except InputError as error:
                self.passed_over[str(error)] = None

    def helm_sources(
        self, release: Release, chart_name: str | None = None
    ) -> list[ChartWithValues]:
        """Each chart that may be the release's, with each file of values that it may be given."""
        wanted = chart_name or release.chart_name
        charts = [self._chart] if self._chart else self._charts
        charts = [c for c in charts if self._chart or wanted in (None, c.name, self._name_of(c))]
        if not charts and (stored := release.unpack_chart(self._workspace.scratch / "charts")):
            self.passed_over[
                f"the chart {wanted} is not here, so Helm's record of it was used, which has no "
                "subcharts; if it needs them, `helm pull --untar` it, and pass --chart"
            ] = None
            charts = [stored]
        return [source for chart in charts for source in self._with_values(release, chart)]

    def _with_values(self, release: Release, chart: Path) -> list[ChartWithValues]:
        def source(*files: Path, refusal: str = "") -> ChartWithValues:
            return ChartWithValues(self._workspace, release, chart, files, refusal)

        if self._values:
            return [source(*(file for file in self._values if file != chart / "values.yaml"))]
        files, refusal = self._values_files(chart), ""
        choose = f"say which file release {release.name} is deployed with, by --values FILE"
        if not chart.is_relative_to(self.folder):
            refusal = f"the chart {chart.name} is not in {self.folder}; {choose}"
        elif files:
            refusal = f"{chart / 'values.yaml'} is shared with {next(iter(files))}; {choose}"
        if release.values is not None:
            given = list(leaves(release.values))
            held = {f: [leaf in given for leaf in leaves(data)] for f, data in files.items()}
            files = {f: files[f] for f in files if any(held[f]) and all(held[f])} or {
                f: files[f] for f in files if sum(held[f]) * 2 >= len(held[f]) > 0
            }
            log.debug("files that agree with release %s: %s", release.name, list(files))
        if len(files) > _MOST_VALUES_FILES:
            raise Refusal(f"{len(files)} files could be values of {chart.name}; {choose}")
        defaults = [] if release.values and files else [source(refusal=refusal)]
        return [*map(source, files), *defaults]

    def _values_files(self, chart: Path) -> dict[Path, Object]:
        defaults: Object = next(iter(self._workspace.documents(chart / "values.yaml")), {})
        beside = (file for file in self._files if file.parent == chart and _is_yaml(file))
        found = {}
        for file in dict.fromkeys((*beside, *self._loose_files, *files_under(chart / "values"))):
            if file == chart / "values.yaml" or file.suffix == ".json" or file.resolve() != file:
                continue
            with suppress(InputError):
                data, *more = self._workspace.documents(file) or [None]
                if more or not isinstance(data, dict) or "apiVersion" in data:
                    continue
                known = [key in defaults for key in data]
                if any(known) if "values" in str(file).lower() else sum(known) * 2 > len(known):
                    found[file] = data
        return {file: data for file, data in found.items() if file.is_relative_to(self.folder)}

    @cached_property
    def _charts(self) -> list[Path]:
        folders = {file.parent for file in self._files if file.name == "Chart.yaml"}
        return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))

    @cached_property
    def _loose_files(self) -> list[Path]:
        """YAML and JSON that belongs to no chart and no kustomization."""
        used = {file for overlay in self._layout.overlays for file in self._layout.reached(overlay)}
        if inherited := [file for file in self._files if file in used]:
            users = self._layout.users_of(inherited[0])
            if not any(user.is_relative_to(self.folder) for user in users):
                self.passed_over[f"files here belong to the overlay {users[0]}"] = None
        charts = set(self._charts)
        return [
            file
            for file in self._files
            if (_is_yaml(file) or file.suffix.lower() == ".json")
            and file not in used
            and charts.isdisjoint(file.parents)
            and not file.is_symlink()
        ]

    def _inflates_chart(self, folder: Path) -> bool:
        return any(file.name == "Chart.yaml" for file in self._layout.reached(folder))

    def _name_of(self, chart: Path) -> str | None:
        with suppress(InputError):
            return str(dig(next(iter(self._workspace.documents(chart / "Chart.yaml")), {}), "name"))
        return None

    def _values_file(self, file: Path) -> Path:
        """It may be named from here, or from the folder."""
        found = next((f.resolve() for f in (file, self.folder / file) if f.is_file()), None)
        if found is None:
            raise InputError(f"there is no file {file}; give --values one that exists")
        documents = self._workspace.documents(found)
        if len(documents) > 1 or not all(isinstance(each, dict) for each in documents):
            raise InputError(f"{file} is not one mapping, as Helm's values are; check --values")
        return found


def checked_chart(chart: Path) -> Path:
    if not (chart / "Chart.yaml").is_file():
        raise InputError(f"{chart} has no Chart.yaml; `helm pull --untar` gives such a folder")
    return chart.resolve()


def _is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")
