"""What the user may decide for the experiment. Whatever is None is worked out."""

import math
from dataclasses import dataclass

from kubetrial.errors import InputError


@dataclass(frozen=True, kw_only=True)
class WorkloadOptions:
    container: str | None = None
    """The container to tune. By default the application's, and not a sidecar."""
    service: str | None = None
    """The Service to send load to, as NAME or NAME:PORT."""
    path: str | None = None
    """The path to request. By default that of the container's HTTP probe, or /."""
    rate: int | None = None
    """Requests a second. Give your peak. By default 50, or fewer if the application is slow."""
    duration: int | None = None
    """Seconds of load in each trial. By default 30, or 120 with an HPA."""
    max_latency: float | None = None
    """The bound on p95 latency, in ms. By default three times today's, and at least 100."""
    cpu_price: float = 17.0
    """The price of a core for a month (default 17)."""
    memory_price: float = 3.0
    """The price of a GiB for a month (default 3)."""

    def __post_init__(self) -> None:
        for name in ("rate", "duration", "max_latency", "cpu_price", "memory_price"):
            value = getattr(self, name)
            if value is not None and not (value > 0 and math.isfinite(value)):
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if self.path is not None and not self.path.startswith("/"):
            raise InputError(f"--path must start with /, as /search?q=a does, not {self.path!r}")
