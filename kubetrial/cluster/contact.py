"""A connection for commands that do one thing and end, and so do not wait out an outage."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.cluster.api import Api
from kubetrial.cluster.kubeconfig import Kubeconfig
from kubetrial.cluster.transport import ApiError
from kubetrial.errors import InfrastructureFault, InputError, KubetrialError

_PATIENCE = 3.0


@contextmanager
def contact(config: Kubeconfig) -> Iterator[Api]:
    try:
        yield Api.connect(config).but(patience=_PATIENCE)
    except InfrastructureFault as fault:
        raise KubetrialError(f"{fault.message}; check --context and KUBECONFIG") from fault
    except ApiError as error:
        if error.denied:
            raise InputError(f"{error}; ask the cluster's admin for that permission") from error
        raise
