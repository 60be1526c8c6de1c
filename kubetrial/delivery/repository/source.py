"""The interface that manifests, Kustomize overlays and Helm releases implement."""

import logging
import re
import subprocess
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from kubetrial.delivery.repository import yaml_text
from kubetrial.delivery.repository.workspace import Workspace
from kubetrial.delivery.repository.yaml_nodes import LayoutError
from kubetrial.errors import InputError
from kubetrial.files.syntax import TreeError
from kubetrial.redaction import tail
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.objects.fields import FieldPath, at, copied

log = logging.getLogger(__name__)

_TIMEOUT = 120
_CONTENT_HASH = re.compile(r"-[24-9bcdfghkmt]{10}$")

Edit = Mapping[Path, str]
"""The new text of one or more files."""


class Refusal(InputError):
    """The change cannot be written safely, so nothing is."""


class RenderError(Refusal):
    """`kustomize` or `helm` failed."""


class ObjectKey(NamedTuple):
    """Names a rendered object. The namespace is empty if the files leave it open."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "ObjectKey":
        """Without the hash that Kustomize adds to a generated name, which follows the content."""
        name = str(dig(obj, "metadata", "name", default=""))
        if obj["kind"] in ("ConfigMap", "Secret"):
            name = _CONTENT_HASH.sub("", name)
        return cls(str(obj["kind"]), str(dig(obj, "metadata", "namespace", default="")), name)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Difference:
    """One field that the files render otherwise than they should."""

    key: ObjectKey
    path: FieldPath
    rendered: Object
    wanted: Object

    @property
    def was(self) -> Any:
        return at(self.rendered, self.path)

    @property
    def now(self) -> Any:
        return at(self.wanted, self.path)


class Source(Hashable, Protocol):
    """Files that are deployed together. `str` of it names them for the user."""

    def render(self) -> list[Object]:
        """The objects that the workspace's files give now. Raises `RenderError`."""

    def edits(self, difference: Difference) -> Iterable[Edit]:
        """Edits that might remove the difference, the likeliest first."""


@dataclass(frozen=True)
class Document:
    """A YAML document in a file or, as with an inline patch, in a text within such a document."""

    workspace: Workspace
    file: Path
    index: int = 0
    within: FieldPath = ()

    @property
    def data(self) -> Any:
        documents = self.workspace.documents(self.file)
        data = documents[self.index] if self.index < len(documents) else {}
        return yaml_text.load(at(data, self.within))[0] if self.within else data

    def holding(self, data: Any) -> Iterator[Edit]:
        """The edit that makes it hold this data, unless there is no need or no way."""
        before = self.workspace.text(self.file) or ""
        try:
            if self.within:
                outer = self.workspace.documents(self.file)[self.index]
                inner = yaml_text.rewrite(at(outer, self.within), 0, data)
                data = with_value(outer, self.within, inner)
            if (after := yaml_text.rewrite(before, self.index, data)) != before:
                yield {self.file: after}
        except LayoutError as error:
            log.debug("cannot edit %s: %s", self.file, error)


def with_value(data: Any, path: FieldPath, value: Any) -> Any:
    """A copy with that value, for a path of keys and of indexes that exist."""
    if not path:
        return value
    step, child = path[0], with_value(at(data, path[:1]), path[1:], value)
    if isinstance(step, int):
        return [*data[:step], child, *data[step + 1 :]]
    return copied({step: child}, (step,), data)


def objects_in(documents: Iterable[Any]) -> list[Object]:
    found = [each for each in documents if dig(each, "kind")]
    lists = [item for each in found if each["kind"] == "List" for item in each.get("items") or ()]
    return [obj for obj in (*found, *lists) if dig(obj, "kind") and dig(obj, "metadata")]


def run_renderer(command: Sequence[str | Path], workspace: Workspace) -> list[Object]:
    log.debug("running %s", " ".join(map(str, command)))
    program = Path(command[0]).name
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT, check=False
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").replace(f"{workspace.scratch}/mirror", "")
            lines = [line for line in tail(said).splitlines() if not line.startswith("# Warning")]
            raise RenderError(f"{program} fails: {' '.join(lines).removeprefix('Error: ')}")
        return objects_in(yaml_text.load(done.stdout.decode(errors="replace")))
    except subprocess.TimeoutExpired:
        raise RenderError(f"{program} did not end in {_TIMEOUT} s") from None
    except TreeError as error:
        raise RenderError(f"line {error.line} of {program}'s output: {error}") from None


@dataclass(frozen=True)
class ManifestFile:
    """One YAML or JSON file of Kubernetes objects."""

    workspace: Workspace
    file: Path

    def __str__(self) -> str:
        return str(self.file)

    def render(self) -> list[Object]:
        return objects_in(self.workspace.documents(self.file))

    def edits(self, difference: Difference) -> Iterator[Edit]:
        def updated(obj: Object) -> Object:
            if dig(obj, "kind") == "List":
                return obj | {"items": list(map(updated, obj.get("items") or ()))}
            is_it = dig(obj, "kind") and ObjectKey.of(obj) == difference.key
            return difference.wanted if is_it else obj

        for index, data in enumerate(self.workspace.documents(self.file)):
            if (wanted := updated(data)) != data:
                yield from Document(self.workspace, self.file, index).holding(wanted)
