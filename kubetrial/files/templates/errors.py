"""How a template fails."""

from kubetrial.errors import InputError


class TemplateError(InputError):
    """A template cannot be parsed or rendered, or what it gives cannot be used."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line
        """The line within the template, counted from 1, or 0 if that is not known."""


class MissingData(TemplateError):
    """The cluster lacks what the template asks for, which no offline check can foresee."""


class EvaluationError(TemplateError):
    """An operation failed on the values at hand, such as an index or a division."""


class LimitExceeded(TemplateError):
    """The template does more work than any real one needs."""
