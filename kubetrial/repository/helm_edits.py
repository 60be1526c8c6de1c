"""Guesses which of a chart's values set a rendered field. It is all pure.

Charts name their values freely, but nearly always after the field (`resources`, `replicaCount`,
`extraEnv`), or else the value's text shows in the field.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from kubetrial.objects import Object
from kubetrial.repository.fields import ORDER, FieldPath, KeyedItem, at, copied, differences, leaves
from kubetrial.repository.source import Difference
from kubetrial.repository.substitution import affinity, nodes, substitutions, words

Assignments = list[tuple[FieldPath, Any]]

_SYNONYMS = {"data": ("config", "env", "setting"), "env": ("environment",), "args": ("flag",)}
_STRUCTURE = {"spec", "template", "jobTemplate", "containers", "initContainers", "metadata"}
_MOST = 60


def candidates(values: Object, unset: Iterable[FieldPath], diff: Difference) -> list[Assignments]:
    """`unset` are the paths that the templates read, which may have no default."""
    known = dict.fromkeys(unset) | dict(nodes(values))
    scored = [
        (affinity(path, diff) + 2, [(path, value)]) for path, value in substitutions(values, diff)
    ]
    for length, step in enumerate(diff.path, start=1):
        if not isinstance(step, str) or step in _STRUCTURE:
            continue
        names = [words(name) for name in (step, *_SYNONYMS.get(step, ()))]
        for path, value in known.items():
            if isinstance(path[-1], str) and any(name <= words(path[-1]) for name in names):
                shows = value and not differences(value, at(diff.rendered, diff.path[:length]))
                score = affinity(path, diff) + (5 if shows else 0)
                scored += ((score, each) for each in _named_after(path, value, diff, length))
    ranked = [each for _, each in sorted(scored, key=lambda pair: -pair[0]) if each]
    return [each for i, each in enumerate(ranked[:_MOST]) if each not in ranked[:i]]


def _named_after(
    path: FieldPath, value: Any, diff: Difference, length: int
) -> Iterator[Assignments]:
    """For a value that may stand for the first `length` steps of the field's path."""
    have, want = (at(obj, diff.path[:length]) for obj in (diff.rendered, diff.wanted))
    rest = diff.path[length:]
    if rest and isinstance(item := rest[0], KeyedItem):
        if value is None or isinstance(value, list):
            yield [(path, copied(want, rest[:1], value))]
        if value is None or isinstance(value, dict):
            yield [((*path, item.value), at(want, (item, "value")))]
            yield [((*path, item.value), {"value": at(want, (item, "value"))})]
    elif rest and all(isinstance(step, str) for step in rest):
        if value is None or isinstance(value, dict):
            changed = differences({diff.path[length - 1]: have}, {diff.path[length - 1]: want})
            yield [((*path, *p[1:]), now) for p, (_, now) in changed.items() if _only_keys(p)]
            # Setting any part may turn off a preset that gave the rest.
            yield [((*path, *p), now) for p, now in leaves(want) if _only_keys(p)]
    elif isinstance(want, list):
        if value is None or isinstance(value, list):
            yield [(path, want)]
            yield [(path, [*(value or ()), *(each for each in want if each not in (have or ()))])]
    elif not rest and not isinstance(value, dict | list | bool):
        yield [(path, want)]


def _only_keys(path: FieldPath) -> bool:
    return all(isinstance(step, str) and step != ORDER for step in path)
