"""Edits a source until it renders what is wanted, and nothing else has changed."""

import json
import logging
import re
from collections.abc import Iterable

from kubetrial.delivery.repository.source import (
    Difference,
    Edit,
    ObjectKey,
    Refusal,
    RenderError,
    Source,
)
from kubetrial.delivery.repository.workspace import Workspace
from kubetrial.spec.objects import Object
from kubetrial.spec.objects.fields import ORDER, FieldPath, as_text, describe, differences, distance

log = logging.getLogger(__name__)

Rendering = dict[ObjectKey, Object]
Gaps = dict[tuple[ObjectKey, FieldPath], int]
"""The fields that are not yet as wanted, each with how far off it is."""

_CHECKSUM = re.compile(r"[0-9a-f]{32,}")


class _NoEditFound(Refusal):
    """None of a source's edits sets one field and leaves the others alone."""


def by_key(objects: Iterable[Object]) -> Rendering:
    return {ObjectKey.of(obj): obj for obj in objects}


class SourceEditor:
    """Edits one source until it renders `wanted`, which starts as what it renders today."""

    def __init__(self, workspace: Workspace, source: Source, today: Rendering) -> None:
        self.source, self.wanted = source, dict(today)
        self._workspace = workspace
        self._random: set[tuple[ObjectKey, FieldPath]] = set()
        self._randomly_named: set[str] = set()
        # Charts make up passwords and names, so what differs between two renderings is no change.
        again = by_key(source.render())
        self._randomly_named = {key.kind for key in again.keys() ^ today.keys()}
        self._random = set(self._gaps(again))

    def edit(self) -> None:
        """Keeps each edit that brings the rendering closer and spoils nothing. Raises `Refusal`.

        A field that nothing sets is put off, as a chart may work it out from another that is still
        to be edited.
        """
        current = by_key(self.source.render())
        put_off: dict[tuple[ObjectKey, FieldPath], Refusal] = {}
        while gaps := self._gaps(current):
            untried = [gap for gap in gaps if gap not in put_off]
            if not untried:
                raise next(refusal for gap, refusal in put_off.items() if gap in gaps)
            key, path = min(untried, key=lambda gap: gap[1][-1] == ORDER)
            difference = Difference(key, path, current.get(key, {}), self.wanted.get(key, {}))
            try:
                current = self._close(difference, gaps)
            except _NoEditFound as refusal:
                put_off[key, path] = refusal

    def check(self) -> None:
        if gaps := self._gaps(by_key(self.source.render())):
            raise Refusal(f"after all the edits, {self.source} gives another {_first(gaps)}")

    def _close(self, difference: Difference, gaps: Gaps) -> Rendering:
        field, obstacle = (difference.key, difference.path), ""
        for edit in self.source.edits(difference):
            before = {file: self._workspace.text(file) for file in edit}
            try:
                after = self._gaps(rendering := self._render_with(edit))
            except RenderError as error:
                log.debug(
                    "an edit of %s for %s is no good: %s", _names(edit), _first([field]), error
                )
                obstacle = obstacle or f"with the likeliest value changed, {error}"
            else:
                spoiled = [gap for gap in after if gap not in gaps]
                closer = after.get(field, 0) < gaps[field]
                if closer and not spoiled and sum(after.values()) < sum(gaps.values()):
                    log.debug("an edit of %s sets %s", _names(edit), _first([field]))
                    return rendering
                log.debug("an edit of %s does not set just %s", _names(edit), _first([field]))
                if closer and spoiled:
                    obstacle = f"what sets it also changes {_first(spoiled)}"
            for file, text in before.items():
                self._workspace.edit(file, text)
        value = " ".join(as_text(difference.now).split())
        raise _NoEditFound(
            f"{self.source} cannot give {_first([field])} the value {value[:60] or 'none'}: "
            f"{obstacle or 'nothing that may be edited sets it'}"
        )

    def _render_with(self, edit: Edit) -> Rendering:
        for file, text in edit.items():
            self._workspace.edit(file, text)
        return by_key(self.source.render())

    def _gaps(self, rendering: Rendering) -> Gaps:
        gaps: Gaps = {}
        have, want = _without_hashes(rendering), _without_hashes(self.wanted)
        for key in want | have:
            if key.kind in self._randomly_named and not (key in have and key in want):
                continue
            if have.get(key) == want.get(key):
                continue
            for path, (was, now) in differences(have.get(key), want.get(key)).items():
                digests = all(_CHECKSUM.fullmatch(as_text(value)) for value in (was, now))
                if (key, path) not in self._random and not (digests and "annotations" in path):
                    gaps[key, path] = distance(was, now)
        return gaps


def _without_hashes(rendering: Rendering) -> Rendering:
    """A generated ConfigMap's name follows its content, and so does each reference to it."""
    names = {str(obj["metadata"].get("name")): key.name for key, obj in rendering.items()}
    hashed = {name: plain for name, plain in names.items() if plain and name != plain}
    if not hashed:
        return rendering
    pattern = re.compile("|".join(map(re.escape, hashed)))
    return {
        key: json.loads(pattern.sub(lambda match: hashed[match[0]], json.dumps(obj)))
        for key, obj in rendering.items()
    }


def _first(fields: Iterable[tuple[ObjectKey, FieldPath]]) -> str:
    key, path = next(iter(fields))
    return f"{describe(path)} of {key}"


def _names(edit: Edit) -> str:
    return ", ".join(file.name for file in edit)
