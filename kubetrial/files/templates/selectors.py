"""Label selectors written as text, as for `kubectl get -l`."""

import re

from kubetrial.files.templates.errors import TemplateError
from kubetrial.spec.objects import Object

_KEY = r"[A-Za-z0-9][\w./-]*"
_VALUE = r"[\w.-]*"
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_KEY})
      | (?P<key>{_KEY})(?:
            \s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})
          | \s*(?P<order>[<>])\s*(?P<number>\d{{1,18}})
          | \s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\)
        )?
    )\s*(?:,|\Z)""",
    re.VERBOSE | re.ASCII,
)


class TextSelector:
    """Label selectors parsed from text, all of which must hold. An empty one matches anything."""

    def __init__(self, *texts: str) -> None:
        self._text = ",".join(text for text in texts if text.strip())
        self._terms: list[Object] = []
        position = 0
        while position < len(self._text):
            term = _TERM.match(self._text, position)
            if term is None:
                raise TemplateError(
                    f"{self._text!r} is not a label selector; "
                    "write it like `app=web,tier in (a,b),!canary`"
                )
            self._terms.append(term.groupdict())
            position = term.end()

    def matches(self, labels: dict[str, str]) -> bool:
        return all(_holds(term, labels) for term in self._terms)

    def __str__(self) -> str:
        return self._text


def _holds(term: Object, labels: dict[str, str]) -> bool:
    if term["absent"]:
        return term["absent"] not in labels
    value = labels.get(term["key"])
    if term["sign"]:
        return bool((value == term["value"]) == (term["sign"] != "!="))
    if term["set"]:
        listed = value in [option.strip() for option in term["values"].split(",")]
        return bool(listed == (term["set"] == "in"))
    if term["order"] and value is not None:
        sign = 1 if term["order"] == ">" else -1
        return value.isdecimal() and sign * int(value) > sign * int(term["number"])
    return value is not None
