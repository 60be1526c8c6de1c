"""A connection for commands that do one thing and end, and so do not wait out an outage."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.transport import ApiError

CONNECT_TIMEOUT = 3.0
"""A cluster that is down before we start is reported, not waited for."""


@contextmanager
def connected(config: Kubeconfig) -> Iterator[Api]:
    try:
        yield Api.connect(config).but(timeout=CONNECT_TIMEOUT)
    except InfrastructureFault as fault:
        raise KubetrialError(f"{fault.message}; check --context and KUBECONFIG") from fault
    except ApiError as error:
        if error.denied:
            raise InputError(f"{error}; ask the cluster's admin for that permission") from error
        raise
