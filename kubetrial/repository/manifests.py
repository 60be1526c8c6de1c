"""Plain manifests, which are deployed as they are written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kubetrial.objects import Object, dig
from kubetrial.repository.source import Difference, Document, Edit, ObjectKey, objects_in
from kubetrial.repository.workspace import Workspace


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
