"""Explains a change to fields that hold `${VARIABLES}`, which Flux or `envsubst` fill in later.

Their values live outside the files that render the object, so nothing can be written. What each
variable has to become follows from matching the files' text against the tuned value. It is pure.
"""

import re
from collections import defaultdict

from kubetrial.spec.objects import Object
from kubetrial.spec.objects.fields import FieldPath, as_text, at, describe, differences, leaves

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::?[-=][^}]*)?\}")


def advice_on_variables(rendered: Object, live: Object, changed: Object) -> str | None:
    """What the user has to do, or None if no tuned field comes from a variable."""
    tuned = differences(live, changed)
    today_values: dict[str, str] = {}
    new_values: dict[str, dict[str, FieldPath]] = defaultdict(dict)
    by_hand = []
    affected = False
    for path, written in leaves(rendered):
        template, today, new = as_text(written), at(live, path), at(changed, path)
        filled_in = _values_in(template, as_text(today))
        if not filled_in or template == as_text(today):  # a shell's variables stay as they are
            continue
        affected = affected or path in tuned
        today_values |= filled_in
        needed = _values_in(template, as_text(new))
        if needed is None:
            by_hand.append(f"change {describe(path)} to {_changed_lines(today, new)}")
        for name, value in (needed or {}).items():
            new_values[name].setdefault(value, path)
    if not affected:
        return None
    return "; ".join([*_steps(today_values, new_values), *by_hand])


def _steps(today_values: dict[str, str], new_values: dict[str, dict[str, FieldPath]]) -> list[str]:
    """Variables that keep their value are not shown, as they may come from a Secret."""
    assignments, clashes = [], []
    for name, fields_by_value in sorted(new_values.items()):
        if len(fields_by_value) > 1:
            uses = [f"{value} for {describe(path)}" for value, path in fields_by_value.items()]
            clashes.append(f"{name} would have to be {' and '.join(uses)}, so split it in two")
        elif (value := next(iter(fields_by_value))) != today_values[name]:
            assignments.append(f"{name}={value}")
    if not assignments:
        return clashes
    where = "where they are defined, such as Flux's `postBuild`"
    return [f"set {', '.join(assignments)} {where}", *clashes]


def _values_in(template: str, text: str) -> dict[str, str] | None:
    """The value of each variable for which the template gives the text, if there are any such."""
    pieces = _VARIABLE.split(template)
    literals, names = pieces[::2], pieces[1::2]
    if not names or not text.startswith(literals[0]) or not text.endswith(literals[-1]):
        return None
    rest = text.removeprefix(literals[0]).removesuffix(literals[-1])
    values = {}
    for name, following in zip(names[:-1], literals[1:-1], strict=True):
        if not following or following not in rest:
            return None
        values[name], _, rest = rest.partition(following)
    return values | {names[-1]: rest}


def _changed_lines(today: object, new: object) -> str:
    kept = as_text(today).splitlines()
    return " ".join(line for line in as_text(new).splitlines() if line not in kept) or "nothing"
