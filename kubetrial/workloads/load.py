"""How much load to send, and the latency that it must stay within.

The load comes at a steady rate. Clients that send as fast as they can would use up any amount of
CPU, and make every saving look like a loss.
"""

import math
from dataclasses import dataclass

from kubetrial.workloads.endpoint import HttpEndpoint
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.probe import CLIENTS, ProbeResult

_RATES = (1, 2, 5, 10, 20, 50)
_TIGHTEST = 100
"""In ms. A CPU limit pauses a container for up to this long, however fast the program is."""
_UNMEASURED = 250
_HEADROOM = 3


@dataclass(frozen=True)
class Load:
    endpoint: HttpEndpoint
    rate: int
    clients: int
    seconds: int
    warm_up: int
    max_latency: float
    todays_latency: int | None


def load_on(
    endpoint: HttpEndpoint, answer: ProbeResult, options: WorkloadOptions, *, jvm: bool, hpa: bool
) -> Load:
    bearable = CLIENTS / 2 / answer.seconds if answer.seconds else math.inf
    rate = options.rate or max(each for each in _RATES if each <= max(bearable, 1))
    today = None if answer.seconds is None else max(math.ceil(answer.seconds * 1000), 1)
    bound = _UNMEASURED if today is None else max(math.ceil(today * _HEADROOM / 50) * 50, _TIGHTEST)
    seconds = options.duration or (120 if hpa else 30)
    return Load(
        endpoint,
        rate,
        clients=min(max(CLIENTS, rate // 20), rate),
        seconds=seconds,
        warm_up=seconds // (2 if jvm or hpa else 10),
        max_latency=options.max_latency or bound,
        todays_latency=today,
    )
