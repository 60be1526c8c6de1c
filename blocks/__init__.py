"""Connections and credentials that are saved in Prefect, as blocks.

Read `connections` first, for the block types. `loading` applies saved ones to a run, and `secret`
reads a metric's token from Prefect's own Secret block.
"""

from kubetrial.blocks.connections import Aws, Cluster, Datadog, NewRelic, Scheduler, Store
from kubetrial.blocks.loading import read_scheduler, read_secret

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
