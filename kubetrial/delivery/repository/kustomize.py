"""Kustomize overlays. A setting is changed where the overlay sets it, or else gets a new patch."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubetrial.delivery.repository import yaml_text
from kubetrial.delivery.repository.kustomizations import (
    FILE_NAMES,
    Kustomizations,
    kustomization_in,
)
from kubetrial.delivery.repository.source import (
    Difference,
    Document,
    Edit,
    Refusal,
    run_renderer,
    with_value,
)
from kubetrial.delivery.repository.substitution import affinity, nodes, substitutions
from kubetrial.delivery.repository.workspace import Workspace
from kubetrial.errors import InputError
from kubetrial.files.syntax import TreeError, as_yaml
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.objects.fields import at, copied

_NAME = re.compile(r"""\bname"?: *["']?([\w.-]+)""")
_ONLY_LISTS = {"apiVersion", "kind", "resources"}


@dataclass(frozen=True)
class Overlay:
    """A folder that is deployed with `kustomize build`."""

    workspace: Workspace
    folder: Path
    layout: Kustomizations

    def __str__(self) -> str:
        return f"the overlay {self.folder}"

    def render(self) -> list[Object]:
        if program := shutil.which("kustomize"):
            command = [program, "build"]
        elif program := shutil.which("kubectl"):
            command = [program, "kustomize"]
        else:
            raise Refusal(f"put `kustomize` or `kubectl` on PATH, to build {self.folder}")
        self.workspace.mirror(self.layout.reached(self.folder))
        options = ["--enable-helm", "--load-restrictor=LoadRestrictionsNone"]
        folder = self.workspace.mirrored(self.folder)
        return run_renderer([*command, *options, folder], self.workspace)

    def names_within(self, name: str) -> list[str]:
        """What an object may be called here, before prefixes and suffixes. Longest first."""
        found = set()
        for file in self.layout.reached(self.folder):
            with suppress(InputError):
                found.update(_NAME.findall(self.workspace.text(file) or ""))
        return sorted((each for each in found if each in name), key=lambda n: (-len(n), n))

    def edits(self, difference: Difference) -> Iterator[Edit]:
        self._refuse_if_shared()
        documents = [(each, each.data) for each in self._own_documents()]
        objects = [pair for pair in documents if _describes(pair[1], difference)]
        setting = [pair for pair in objects if at(pair[1], difference.path) is not None]
        for document, data in setting:
            yield from _set_in(document, data, difference)
        for document, data in documents:
            if isinstance(data, list) or document.file.name in FILE_NAMES:
                yield from _substituted_in(document, data, difference)
        if difference.key.kind == "ConfigMap" and isinstance(difference.now, str):
            yield from self._generator_edits(difference)
        for document, data in objects:
            if (document, data) not in setting:
                yield from _set_in(document, data, difference)
        yield from self._new_patches(difference)

    @property
    def _kustomization(self) -> Document:
        return Document(self.workspace, kustomization_in(self.folder) or self.folder)

    def _refuse_if_shared(self) -> None:
        users = [u for u in self.layout.users_of(self._kustomization.file) if u != self.folder]
        if len(users) > 1 or any(self.layout.settings(u).keys() - _ONLY_LISTS for u in users):
            raise Refusal(
                f"{self.folder} is a base of {', '.join(map(str, users[:5]))}; "
                "give --write the overlay that deploys it"
            )
        file = self._kustomization.file
        if file.is_symlink() and not self._is_own(file.resolve()):
            raise Refusal(
                f"{file} is a link to {file.resolve()}, which other overlays may use; "
                "replace the link with a copy, or edit that file by hand"
            )

    def _is_own(self, target: Path) -> bool:
        """Whether the file is in the overlay's folder, and no other overlay links to it."""
        others = set(self.layout.overlays) - set(self.layout.users_of(self._kustomization.file))
        for overlay in others:
            reached = {file.resolve() for file in self.layout.reached(overlay)}
            if overlay.resolve() != self.folder and target in reached:
                return False
        return target.is_relative_to(self.folder)

    def _own_files(self) -> list[Path]:
        """Those in its folder that nothing else uses, and the patches that were just added."""
        users = self.layout.users_of(self._kustomization.file)
        own = [
            file
            for file in sorted(self.layout.reached(self.folder))
            if (file.resolve() == file or file == self._kustomization.file)
            and file.is_relative_to(self.folder)
            and self.layout.users_of(file) == users
        ]
        paths = (dig(patch, "path") for patch in self._kustomization.data.get("patches") or ())
        patches = [self.folder / path for path in paths if path]
        patches = [file for file in patches if file in own or not file.exists()]
        return list(dict.fromkeys([*reversed(patches), *own]))  # the last patch has the last word

    def _own_documents(self) -> Iterator[Document]:
        for file in self._own_files():
            if file.suffix not in (".yaml", ".yml", ".json") and file.name not in FILE_NAMES:
                continue
            with suppress(InputError):  # a generator's file need not be YAML, whatever its name
                for index, data in enumerate(self.workspace.documents(file)):
                    yield Document(self.workspace, file, index)
                    for path, text in nodes(data) if file.name in FILE_NAMES else ():
                        if str(path[0]).startswith("patches") and _is_patch(text):
                            yield Document(self.workspace, file, index, path)

    def _generator_edits(self, difference: Difference) -> Iterator[Edit]:
        """In a generator's literals, its files of variables, and its whole files."""
        key, was, now = str(difference.path[-1]), difference.was or "", difference.now
        assignment = re.compile(
            rf"""(?m)^(\s*{re.escape(key)}=["']?){re.escape(was)}(?=["']?\r?$)"""
        )

        def assigned(text: str) -> str:
            return assignment.sub(lambda match: match[1] + now, text)

        for file in self._own_files():
            if file.name in FILE_NAMES:
                document = Document(self.workspace, file)
                for path, text in nodes(data := document.data):
                    if "literals" in path and isinstance(text, str):
                        yield from document.holding(with_value(data, path, assigned(text)))
                continue
            with suppress(InputError):
                text = self.workspace.text(file) or ""
                if (new := now if text == was else assigned(text)) != text:
                    yield {file: new}

    def _new_patches(self, difference: Difference) -> Iterator[Edit]:
        kind, kustomization = difference.key.kind, self._kustomization
        settings = kustomization.data
        unprefixed = difference.key.name.removeprefix(settings.get("namePrefix", ""))
        names = [unprefixed.removesuffix(settings.get("nameSuffix", ""))]
        names = [*self.names_within(names[0]), *names]
        for name in dict.fromkeys(names):
            file = self.folder / f"tuned-{kind.lower()}-{name}.yaml"
            if self.workspace.text(file) is not None:
                continue
            header = {"apiVersion": difference.wanted["apiVersion"], "kind": kind}
            header |= {"metadata": {"name": name}}
            patch = copied(difference.wanted, difference.path, header, as_patch=True)
            entry = {"path": file.name, "target": {"kind": kind, "name": name}}
            patches = [*(settings.get("patches") or ()), entry]
            for edit in kustomization.holding(settings | {"patches": patches}):
                yield {**edit, file: as_yaml(patch)}


def _describes(data: Any, difference: Difference) -> bool:
    """Whether it may be the object, or a strategic patch to it."""
    name = dig(data, "metadata", "name")
    return bool(dig(data, "kind") == difference.key.kind and str(name) in difference.key.name)


def _is_patch(text: Any) -> bool:
    with suppress(TreeError):
        documents = yaml_text.load(text) if isinstance(text, str) else []
        return len(documents) == 1 and isinstance(documents[0], dict | list)
    return False


def _set_in(document: Document, data: Any, difference: Difference) -> Iterator[Edit]:
    plain, patch = (
        copied(difference.wanted, difference.path, data, as_patch=as_patch)
        for as_patch in (False, True)
    )
    yield from document.holding(plain)
    if patch != plain:
        yield from document.holding(patch)


def _substituted_in(document: Document, data: Any, difference: Difference) -> Iterator[Edit]:
    """In a JSON patch's values, and in fields of the kustomization such as `replicas`."""
    found = sorted(substitutions(data, difference), key=lambda s: -affinity(s[0], difference))
    for path, value in found:
        yield from document.holding(with_value(data, path, value))
