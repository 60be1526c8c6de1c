"""The queue that matches trials to workers. Nothing here knows of clusters, or runs anything.

Read `state` first, and then `matching`. `storage` keeps the queue in memory or in Redis.
"""

from kubetrial.trials.scheduling.queue.matching import Requirements, Worker, WorkerPool
from kubetrial.trials.scheduling.queue.properties import PropertyRules, Unplaceable
from kubetrial.trials.scheduling.queue.state import (
    QueuedTrial,
    QueueReply,
    QueueUser,
    SchedulingQueue,
)
from kubetrial.trials.scheduling.queue.storage import QueueStorage, QueueUnavailable, connect
