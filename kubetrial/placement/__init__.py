"""Which worker runs which trial. Nothing here knows of clusters, or runs anything."""

from kubetrial.placement.backends import Backend, BackendError, connect
from kubetrial.placement.board import Answer, Board, Client, Ticket
from kubetrial.placement.matching import Demand, Pool, Worker
from kubetrial.placement.properties import Properties, Unplaceable

__all__ = [
    "Answer",
    "Backend",
    "BackendError",
    "Board",
    "Client",
    "Demand",
    "Pool",
    "Properties",
    "Ticket",
    "Unplaceable",
    "Worker",
    "connect",
]
