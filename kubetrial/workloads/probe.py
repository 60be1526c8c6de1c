"""A dozen requests to the application, to see that it answers and how fast.

No one bound suits both a cache and a search engine, and a wrong path would otherwise come to light
only when every trial fails.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from kubetrial.errors import KubetrialError
from kubetrial.kube.client import services
from kubetrial.kube.client.api import Api
from kubetrial.metrics import Unreachable
from kubetrial.objects import Ref
from kubetrial.workloads.endpoint import HttpEndpoint

CLIENTS = 4
_ROUNDS = 3
_TIMEOUT = 10


@dataclass(frozen=True)
class ProbeResult:
    seconds: float | None = None
    """How long `CLIENTS` requests at once take, or None if that could not be measured."""
    problem: str = ""


def try_out(api: Api, namespace: str, endpoint: HttpEndpoint) -> ProbeResult:
    if not endpoint.exists:
        return ProbeResult()
    url = f"{endpoint.scheme}://{endpoint.name}:{endpoint.port}{endpoint.path}"
    headers = {"Host": endpoint.host} if endpoint.host else {}

    def request(_: int) -> int:
        return services.get(api, [namespace], url, headers, _TIMEOUT).status

    def look_up(_: int) -> None:
        """As many trips to the API server as a request makes, to take off its time."""
        for _ in range(1 if api.transport.kubeconfig.in_cluster else 2):
            api.get(Ref.of(endpoint.service))

    taken, overheads = [], []
    try:
        with ThreadPoolExecutor(CLIENTS) as pool:
            for _ in range(_ROUNDS):
                began = time.monotonic()
                status = max(pool.map(request, range(CLIENTS)))
                taken.append((answered := time.monotonic()) - began)
                if status >= 300:
                    return ProbeResult(problem=f"answers {status}")
                list(pool.map(look_up, range(CLIENTS)))
                overheads.append(time.monotonic() - answered)
    except (Unreachable, KubetrialError) as error:
        return ProbeResult(problem=f"gave no answer ({str(error).partition(';')[0]})")
    return ProbeResult(max(min(taken) - min(overheads), 0))
