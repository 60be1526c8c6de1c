"""Writing the file that an option such as `-o` names."""

import os
import shutil
from pathlib import Path

from kubetrial.errors import InputError


def write_whole(path: Path, text: str) -> None:
    """The old file stays until the new one is complete, so a full disk loses nothing."""
    content = text.encode(errors="replace")
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout or a pipe
            path.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another -o") from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".kubetrial-{os.getpid()}.new")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
