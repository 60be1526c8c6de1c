"""What can go wrong, sorted by whose fault it is.

Every message here is written for the user and shown without a traceback. The split between
`TrialFailure` and `InfrastructureFault` matters most: the first is a result that the search learns
from, and the second is retried and never shown to the search.
"""


class KubetrialError(Exception):
    """The work failed. The command line exits with 1."""


class InputError(KubetrialError):
    """A file, option or name is wrong. The command line exits with 2."""


class Fault(KubetrialError):
    """Something that ends one attempt at a trial, with a `Reason` and a message."""

    def __init__(self, reason: str, message: str, logs: str = "") -> None:
        super().__init__(reason, message, logs)
        self.reason = reason
        self.message = message
        self.logs = logs

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class TrialFailure(Fault):
    """The configuration under test is at fault: it ran out of memory, crashed or broke a bound."""

    def __init__(self, reason: str, message: str, logs: str = "", *, metric: str = "") -> None:
        super().__init__(reason, message, logs)
        self.metric = metric
        """The metric whose bound was broken, if that is the reason."""


class InfrastructureFault(Fault):
    """The surroundings are at fault, so the same configuration deserves another attempt."""


class Stopped(KubetrialError):
    """The run was told to stop, or lost its right to go on."""


class Skipped(KubetrialError):
    """A scheduled run has no business now. This is no failure."""
