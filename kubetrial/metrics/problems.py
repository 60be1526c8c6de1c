"""Why a source gave no number, sorted by what might help.

Sources say only what they saw and what the user could do about it. The collection decides whether
to try again, adds the metric's name, and turns each problem into one of the package-wide errors.
"""

from kubetrial.redaction import redact

_LONGEST_EXCERPT = 200


class MetricProblem(Exception):
    """Says why a source gave no number, and what the user could do about it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}."


class NoValue(MetricProblem):
    """This trial produced nothing usable."""


class Misconfigured(MetricProblem):
    """No trial could succeed until the user changes something."""


class Outage(MetricProblem):
    """The monitoring system is away, and may have the value when it comes back."""


class RateLimited(Outage):
    """The monitoring system has said when it will answer again."""

    def __init__(self, cause: str, fix: str, seconds: float) -> None:
        super().__init__(cause, fix)
        self.seconds = seconds


def excerpt(text: str | bytes) -> str:
    """Outside text on one short line. It is masked first, as half a secret would not be."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    line = "".join(filter(str.isprintable, " ".join(redact(text).split())[: _LONGEST_EXCERPT + 1]))
    return line if len(line) <= _LONGEST_EXCERPT else f"{line[:_LONGEST_EXCERPT]}…"
