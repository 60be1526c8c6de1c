"""Which worker runs which trial. Nothing here knows of clusters, or runs anything."""

from kubetrial.scheduling.queue.matching import Requirements, Worker, WorkerPool
from kubetrial.scheduling.queue.properties import PropertyRules, Unplaceable
from kubetrial.scheduling.queue.state import QueuedTrial, QueueReply, QueueUser, SchedulingQueue
from kubetrial.scheduling.queue.storage import QueueStorage, QueueUnavailable, connect
