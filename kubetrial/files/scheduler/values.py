"""Variables, durations and counts as a scheduler file spells them. Errors are `ValueError`s."""

import re
from collections.abc import Mapping
from fractions import Fraction

_UNITS = {
    unit: Fraction(seconds)
    for units, seconds in {
        "ns nsec nanos": "1e-9",
        "us µs usec": "1e-6",
        "ms msec millis": "1e-3",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w wk wks week weeks": "604800",
        "M month months": "2630016",
        "y yr yrs year years": "31557600",
    }.items()
    for unit in units.split()
}
_TERM = re.compile(r"\s*([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([a-zA-Zµ]+)\s*")
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?::-([^}]*))?\})")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `$NAME`, `${NAME}` and `${NAME:-fallback}`. `$$` is a dollar sign."""

    def value(match: re.Match[str]) -> str:
        name, fallback = match[1] or match[2], match[3]
        if not name:
            return "$"
        if fallback is not None:
            return variables.get(name) or fallback
        if name not in variables:
            raise ValueError(f"{name} is not set; set it, or write ${{{name}:-FALLBACK}}")
        return variables[name]

    return _VARIABLE.sub(value, text)


def duration(value: object, *, signed: bool = False) -> int:
    """Whole seconds, from a number of them or from text such as `1m 30s`."""
    value = _whole(value)
    if type(value) is int and (signed or value >= 0):
        return value
    if type(value) is int:
        raise ValueError("it may not be negative; give seconds, or 0")
    if value == "0":
        return 0
    if isinstance(value, str) and value.strip() and not _TERM.sub("", value[:1000]):
        terms = _TERM.findall(value)
        if all(unit in _UNITS for _, unit in terms):
            return int(sum(Fraction(number) * _UNITS[unit] for number, unit in terms))
    raise ValueError(
        'it is not a duration; give whole seconds with no quotes, or text such as "30s" or "1h 5m"'
    )


def count(value: object) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,20}\s*", str(value := _whole(value))):
        raise ValueError("it is not a count; give a whole number, 0 or more")
    return int(str(value))


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
