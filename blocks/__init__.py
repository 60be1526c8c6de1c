"""Connections and credentials that are saved in Prefect."""

from kubetrial.blocks.connections import Aws, Cluster, Datadog, NewRelic, Scheduler, Store
from kubetrial.blocks.loading import read_scheduler
from kubetrial.blocks.secret import read_secret

__all__ = [
    "Aws",
    "Cluster",
    "Datadog",
    "NewRelic",
    "Scheduler",
    "Store",
    "read_scheduler",
    "read_secret",
]
