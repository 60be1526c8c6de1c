"""Find the best settings for a Kubernetes workload by experiment."""

from typing import TYPE_CHECKING

from kubetrial.errors import InputError, KubetrialError

if TYPE_CHECKING:
    from kubetrial.files import load_experiment
    from kubetrial.report import Result
    from kubetrial.spec import Experiment

__all__ = ["Experiment", "InputError", "KubetrialError", "Result", "load_experiment"]


def __getattr__(name: str) -> object:
    """Load on first use: every command, and the server's process, imports this package."""
    if name == "Experiment":
        from kubetrial.spec import Experiment

        return Experiment
    if name == "Result":
        from kubetrial.report import Result

        return Result
    if name == "load_experiment":
        from kubetrial.files import load_experiment

        return load_experiment
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
