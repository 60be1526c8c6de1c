"""Rules on names, labels and selectors, which many parts of a file share."""

import re
from collections.abc import Iterator, Mapping, Sequence

from kubetrial.files.problems import Finding
from kubetrial.files.syntax import Path
from kubetrial.spec import Selector

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_VALUE = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


def check_unique(names: Sequence[str], path: Path, what: str) -> Iterator[Finding]:
    seen = set()
    for index, name in enumerate(names):
        if not name.strip():
            yield Finding((*path, index, "name"), f"the {what} has an empty name; give it one")
        elif name in seen:
            yield Finding((*path, index, "name"), f"two {what}s are called `{name}`; rename one")
        seen.add(name)


def check_name(name: str, path: Path, *, dots: bool = False, most: int = 63) -> Iterator[Finding]:
    parts = name.split(".") if dots else [name]
    if name and (len(name) > most or not all(re.fullmatch(_DNS_LABEL, part) for part in parts)):
        fix = f"use at most {most} lower-case letters, digits and inner hyphens"
        yield Finding(path, f"{name[:80]!r} is not a name that Kubernetes allows; {fix}")


def check_labels(labels: Mapping[str, str], path: Path) -> Iterator[Finding]:
    for key, value in labels.items():
        named = re.fullmatch(rf"([a-z0-9.-]{{1,253}}/)?{_LABEL_VALUE}", key, re.ASCII)
        if not named or (value and not re.fullmatch(_LABEL_VALUE, value, re.ASCII)):
            fix = "use at most 63 letters, digits and inner `-`, `_` or `.`"
            yield Finding((*path, key), f"`{key}: {value}` is not a valid label; {fix}")


def check_selector(selector: Selector | None, path: Path) -> Iterator[Finding]:
    if selector is None:
        return
    yield from check_labels(selector.match_labels, (*path, "matchLabels"))
    for index, test in enumerate(selector.match_expressions):
        if bool(test.values) != (test.operator in ("In", "NotIn")):
            problem = (
                "takes no `values`; remove them" if test.values else "needs `values`; add them"
            )
            yield Finding((*path, "matchExpressions", index), f"`{test.operator}` {problem}")
