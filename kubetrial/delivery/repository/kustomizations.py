"""Which kustomizations a repository has, which files each one reads, and which are shared."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kubetrial.delivery.repository.substitution import nodes
from kubetrial.delivery.repository.workspace import Workspace, files_under
from kubetrial.errors import InputError
from kubetrial.spec.objects import Object

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_INCLUDES = ("resources", "bases", "components")


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if os.path.isfile(folder / name)), None)  # noqa: PTH113


class Kustomizations:
    """The kustomizations in and around a folder, read as far as the paths that they name."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        self._workspace, self._folder = workspace, folder
        self._reached: dict[Path, set[Path]] = {}

    @cached_property
    def overlays(self) -> list[Path]:
        """The folders of those that no other includes, in the whole Git repository."""
        around = (self._folder, *self._folder.parents)
        if top := next((each for each in around if (each / ".git").exists()), None):
            files = [*files_under(top), *files_under(self._folder)]
        else:
            near = (self._folder.parent.glob(f"{up}[kK]ustomization*") for up in ("", "*/", "*/*/"))
            files = [*files_under(self._folder), *(file for found in near for file in found)]
        folders = {file.parent for file in files if file.name in FILE_NAMES}
        included = {
            file.parent
            for folder in folders
            for file in self.reached(folder)
            if file.name in FILE_NAMES and file.parent != folder
        }
        return sorted(f for f in folders - included if self.settings(f).get("kind") != "Component")

    def users_of(self, file: Path) -> list[Path]:
        return [overlay for overlay in self.overlays if file in self.reached(overlay)]

    def settings(self, folder: Path) -> Object:
        """Empty if it cannot be read, which Kustomize will explain if it comes to a build."""
        with suppress(InputError):
            documents = (file := kustomization_in(folder)) and self._workspace.documents(file)
            if documents and isinstance(documents[0], dict):
                return documents[0]
        return {}

    def reached(self, folder: Path) -> set[Path]:
        """Every local file that building the folder reads."""
        if folder not in self._reached:
            found: set[Path] = set()
            self._reached[folder] = found  # first, as a mistaken one may include itself
            found.update(filter(None, [kustomization_in(folder)]))
            for path in self._named(folder):
                if kustomization_in(path):
                    found |= self.reached(path)
                elif path.is_file():
                    found.add(path)
            if "helmCharts" in (settings := self.settings(folder)):
                home = (settings.get("helmGlobals") or {}).get("chartHome", "charts")
                found.update(files_under(Path(os.path.normpath(folder / home))))
        return self._reached[folder]

    def downloads(self, folder: Path) -> bool:
        """Whether building it would fetch a remote base or chart."""
        for file in (file for file in self.reached(folder) if file.name in FILE_NAMES):
            settings = self.settings(file.parent)
            named = (str(name) for key in _INCLUDES for name in settings.get(key) or ())
            if any(re.match(r"\w+://|git@|git::|\w+\.(com|org|io)/", name) for name in named):
                return True
            if any("repo" in chart for chart in settings.get("helmCharts") or ()):
                return True
        return False

    def _named(self, folder: Path) -> Iterator[Path]:
        """Any text in it may be a path, which spares knowing each of Kustomize's many fields."""
        for where, text in nodes(self.settings(folder)):
            if not isinstance(text, str) or "\n" in text:
                continue
            path = Path(os.path.normpath(folder / text.rpartition("=")[2]))
            if os.path.isfile(path):  # noqa: PTH113 (Path's raises if the text is too long)
                yield path
                if where[0] in ("transformers", "generators"):  # these name files in turn
                    yield from (near for near in path.parent.iterdir() if near.is_file())
            elif where[0] in (*_INCLUDES, "transformers", "generators") and kustomization_in(path):
                yield path
