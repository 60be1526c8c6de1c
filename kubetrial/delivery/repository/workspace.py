"""A scratch copy of the user's files, in which edits are tried before any real file is written."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubetrial.delivery.repository import yaml_text
from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.syntax import TreeError

LARGEST_FILE = 8 * 2**20
_MOST_FILES = 200_000
_BOM = "\ufeff"


@dataclass(frozen=True)
class FileChange:
    """One file's bytes before and after. None means that there is no such file."""

    path: Path
    before: bytes | None
    after: bytes | None


class Workspace:
    """Holds the edited text of files, and mirrors them in a folder for `kustomize` and `helm`."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self._originals: dict[Path, bytes | None] = {}
        self._edited: dict[Path, str] = {}

    def text(self, path: Path) -> str | None:
        """None if there is no such file."""
        if path in self._edited:
            return self._edited[path]
        if path not in self._originals:
            self._originals[path] = read_bytes(path)
        try:
            data = self._originals[path]
            return None if data is None else data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8; save it as that") from None

    def documents(self, path: Path) -> list[Any]:
        try:
            return yaml_text.load(self.text(path) or "")
        except TreeError as error:
            raise InputError(f"{path}:{error.line}: {error}") from None

    def edit(self, path: Path, text: str | None) -> None:
        """None takes a new file away again."""
        self.text(path)
        mirror = self.mirrored(path)
        mirror.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            del self._edited[path]
            mirror.unlink()
        else:
            self._edited[path] = text
            mirror.write_bytes(text.encode())

    def mirrored(self, path: Path) -> Path:
        return self.scratch / "mirror" / path.relative_to(path.anchor)

    def mirror(self, files: Iterable[Path]) -> None:
        for path in files:
            if not (copy := self.mirrored(path)).exists() and path.is_file():
                copy.parent.mkdir(parents=True, exist_ok=True)
                try:
                    shutil.copyfile(path, copy)
                except OSError as error:
                    raise InputError(f"cannot read {path}: {error.strerror}") from error

    def changes(self) -> list[FileChange]:
        found = []
        for path, text in sorted(self._edited.items()):
            before = self._originals[path]
            mark = _BOM if before and before.startswith(_BOM.encode()) else ""
            if (after := (mark + text).encode()) != before:
                found.append(FileChange(path, before, after))
        return found


def files_under(folder: Path) -> Iterator[Path]:
    """Hidden folders and installed packages are passed over."""
    seen = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "node_modules")
        if (seen := seen + len(names)) > _MOST_FILES:
            raise InputError(
                f"{folder} has over {_MOST_FILES:,} files, which is too many to search"
            )
        yield from (Path(parent, name) for name in sorted(names))


def write_all(changes: Sequence[FileChange]) -> None:
    """Writes every file or none. Each is replaced whole, so none is ever seen half written."""
    for change in changes:
        if read_bytes(change.path) != change.before:
            raise KubetrialError(f"{change.path} has changed meanwhile; nothing was written")
    done: list[FileChange] = []
    try:
        for change in changes:
            _replace(change.path, change.after)
            done.append(change)
    except BaseException as error:
        for written in done:
            _replace(written.path, written.before)
        if isinstance(error, OSError):
            raise KubetrialError(
                f"cannot write {change.path}: {error.strerror}; nothing was written"
            ) from error
        raise


def is_read_only(path: Path) -> bool:
    """Root may write anything, so the mode counts too: it says what the file's owner wants."""
    return not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def _replace(path: Path, data: bytes | None) -> None:
    """A link stays a link, and the file keeps its mode and its owner. None removes the file."""
    if data is None:
        path.unlink()
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kubetrial-") as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        if path.exists():
            status = path.stat()
            try:
                os.chown(draft, status.st_uid, status.st_gid)
            except PermissionError:  # only writing in place keeps another user as the owner
                path.write_bytes(data)
                return
            shutil.copymode(path, draft)
        draft.replace(path)


def read_bytes(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
