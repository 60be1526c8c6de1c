"""A file of historical resource hints, read again from time to time."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from kubetrial.files.syntax import dotted
from kubetrial.spec.scheduling import Historical

_Amount = Annotated[int, Field(strict=True, ge=0, lt=2**64)]


class Hint(BaseModel, frozen=True, defer_build=True):
    """Gives the CPU and memory that the trials of an experiment, or of a role, have needed."""

    target_id: str | None = None
    action_mnemonic: str | None = None
    cpu_count: _Amount | None = None
    memory_kb: _Amount | None = None
    memory_mib: _Amount | None = None

    @property
    def memory(self) -> int:
        """In KiB."""
        return (self.memory_mib or 0) * 1024 if self.memory_kb is None else self.memory_kb


class Hints:
    """Reads a hints file, again from time to time, and finds the hint that applies to a trial."""

    def __init__(
        self,
        spec: Historical,
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._spec, self._warn, self._clock = spec, warn, clock
        self._hints: dict[tuple[str, str], Hint] = {}
        self._read_at: float | None = None

    def amounts(self, experiment: str, role: str) -> dict[str, int]:
        """By property name, from the most specific hint alone."""
        self._refresh()
        keys = ((experiment, role), (experiment, ""), ("", role))
        hint = next((self._hints[key] for key in keys if key in self._hints), Hint())
        spec = self._spec
        amounts = {spec.cpu_property_name: hint.cpu_count, spec.memory_property_name: hint.memory}
        return {name: amount for name, amount in amounts.items() if amount}

    def _refresh(self) -> None:
        interval, path = self._spec.refresh_interval_s, self._spec.hints_file
        if self._read_at is not None and not 0 < interval <= self._clock() - self._read_at:
            return
        self._read_at = self._clock()
        try:
            hints = _parse(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            kept = "the last good hints stay" if self._hints else "no hints apply"
            self._warn(f"{path}: {_explain(error)}; {kept}")
        else:
            self._hints = {(h.target_id or "", h.action_mnemonic or ""): h for h in hints}


def _parse(text: str) -> list[Hint]:
    data = TypeAdapter(Any).validate_json(text)
    return TypeAdapter(list[Hint]).validate_python(
        data.get("hints") if isinstance(data, dict) else data
    )


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        details = error.errors()[0]
        return f"{dotted(('hints', *details['loc']))}: {details['msg']}"
    return error.strerror or "" if isinstance(error, OSError) else "it is not UTF-8 text"
