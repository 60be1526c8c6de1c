"""Guesses which written value a rendered field comes from, and what it would have to become.

A value may be the whole field, or a part of it: `heap: 768m` in `-Xmx768m`, or a list of options
within `args`. It is all pure.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

from kubetrial.delivery.repository.source import Difference
from kubetrial.spec.objects.fields import FieldPath, as_text, describe, equal, tokens


def nodes(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Every value at every depth."""
    if path:
        yield path, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(child, (*path, step))


def substitutions(data: Any, difference: Difference) -> Iterator[tuple[FieldPath, Any]]:
    """The paths in `data` that the field may come from, each with its new value."""
    was, now = difference.was, difference.now
    if was is None:
        return
    whole, changed = as_text(was), as_text(now)
    for path, value in nodes(data):
        if isinstance(value, dict) or not (text := as_text(value).strip()):
            continue
        if equal(difference.path, value, was):
            yield path, now
        elif now is not None and text in whole:
            for new in dict.fromkeys(_counterparts(text, whole, changed)):
                if new != text:
                    yield path, _like(value, as_text(value).replace(text, new))


def affinity(path: FieldPath, difference: Difference) -> float:
    """Higher for a path that shares words with the object's name and the field's path."""
    own = words(describe(path))
    theirs = words(f"{difference.key} {describe(difference.path)}")
    return len(own & theirs) - len(own - theirs) / 2


def words(text: str) -> set[str]:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {word.lower().removesuffix("s") for word in found}


def _counterparts(part: str, was: str, now: str) -> Iterator[str]:
    """What stands in `now` at each place where the part stands in `was`."""
    old, new = tokens(was), tokens(now)
    old_at, new_at = ([0, *accumulate(map(len, each))] for each in (old, new))
    places = {0: 0, len(was): len(now)}
    for a, b, size in SequenceMatcher(None, old, new).get_matching_blocks():
        places |= {old_at[a + i]: new_at[b + i] for i in range(size + 1) if size}
    boundaries = set(old_at)
    for match in re.finditer(re.escape(part), was):
        start, end = match.span()
        if not boundaries.issuperset((start, end)):
            continue
        if now.startswith(was[:start]) and now[start:].endswith(was[end:]):
            yield now[start : len(now) - len(was[end:])]
        if start in places and end in places:
            yield now[places[start] : places[end]]


def _like(old: Any, text: str) -> Any:
    if isinstance(old, list):
        return text.split("\n")
    is_number = isinstance(old, int | float) and re.fullmatch(r"0|[1-9]\d*", text, re.ASCII)
    return int(text) if is_number else text
