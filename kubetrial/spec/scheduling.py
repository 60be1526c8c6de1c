"""The models of a scheduler file, whose field names are those of NativeLink's.

In a file each variant wraps the next. The reader unwraps them, looks up the stores that they name
and expands their variables, so a `Scheduling` stands on its own and can be stored with a run.
"""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from kubetrial.spec.base import Model, Selector

PropertyType = Literal["minimum", "exact", "priority", "ignore"]
ErrorCode = Literal[
    "Cancelled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
]
Count = Annotated[int, Field(ge=0, lt=2**32)]


def amount_of(text: str) -> int | None:
    """A property as a 64-bit amount, if it is one."""
    whole = re.fullmatch(r"([0-9]{1,20})(\.0+)?", text)
    return int(whole[1]) if whole and int(whole[1]) < 2**64 else None


def _zero_means(default: int) -> AfterValidator:
    return AfterValidator(lambda value: value or default)


class Section(Model):
    """The base of a scheduler file's models, whose fields are snake_case in the file too."""

    model_config = ConfigDict(alias_generator=None)


class Simple(Section):
    """The `simple` scheduler's settings: how trials are matched to workers, and retried."""

    supported_platform_properties: dict[str, PropertyType] = {}
    allocation_strategy: Literal["least_recently_used", "most_recently_used"] = (
        "least_recently_used"
    )
    worker_timeout_s: Annotated[Count, _zero_means(5)] = 5
    client_action_timeout_s: Annotated[Count, _zero_means(60)] = 60
    max_action_executing_timeout_s: Count = 0
    retain_completed_for_s: Annotated[Count, _zero_means(60)] = 60
    max_job_retries: Annotated[Count, _zero_means(3)] = 3
    unacknowledged_kill_timeout_s: Annotated[Count, _zero_means(60)] = 60
    worker_match_logging_interval_s: int = 10
    fallback_match_interval_s: int = 5


class Redis(Section):
    """The Redis server that holds a queue which several runs share."""

    url: str = Field(repr=False)
    key_prefix: str = ""


class Endpoint(Section):
    """The Prefect deployment to which trials are forwarded."""

    address: str
    """A Prefect deployment, as `FLOW/DEPLOYMENT`."""
    concurrency_limit: Count = 0
    connect_timeout_s: Annotated[Count, _zero_means(30)] = 30


class Retry(Section):
    """When and how often a failed request to forward a trial is sent again."""

    max_retries: Count = 0
    delay: float = Field(0, ge=0)
    jitter: float = Field(0, ge=0)
    retry_on_errors: tuple[ErrorCode, ...] = (
        "Unknown",
        "Cancelled",
        "DeadlineExceeded",
        "ResourceExhausted",
        "Aborted",
        "Internal",
        "Unavailable",
        "DataLoss",
    )


class Forwarding(Section):
    """Settings for running trials on a Prefect work pool, in place of this process."""

    endpoint: Endpoint
    retry: Retry = Retry()
    max_concurrent_requests: Count = 0
    connections_per_endpoint: Annotated[Count, _zero_means(1)] = 1

    @property
    def at_once(self) -> int | None:
        """How many trials may be upstream together, if there is a limit."""
        carried = self.endpoint.concurrency_limit * self.connections_per_endpoint
        return min(filter(None, (self.max_concurrent_requests, carried)), default=None)


class CacheLookup(Section):
    """The `cache_lookup` scheduler, which reuses the result of an identical earlier trial."""

    ac_store: str


class Addition(Section):
    """A property to add to those that a trial asks of its worker."""

    name: str
    value: str


class Replacement(Section):
    """Renames a trial's property or changes its value; with `value`, only if it has that value."""

    name: str
    value: str | None = None
    new_name: str
    new_value: str | None = None


class Modification(Section):
    """One change to a trial's properties. Exactly one field is set."""

    add: Addition | None = None
    remove: str | None = None
    replace: Replacement | None = None


class Modifier(Section):
    """The `property_modifier` scheduler, which edits a trial's properties before it is matched."""

    modifications: tuple[Modification, ...]


class Historical(Section):
    """The scheduler that sets a trial's CPU and memory properties from a file of hints."""

    hints_file: str
    refresh_interval_s: Count = 30
    cpu_property_name: str = "cpu_count"
    memory_property_name: str = "memory_kb"


class WorkerGroup(Section):
    """One entry of `workers`. With no namespace or selector, it means the experiment's own."""

    name: str = ""
    context: str = ""
    namespace: str = ""
    selector: Selector | None = None
    properties: dict[str, str] = {}
    max_inflight_tasks: Count | None = None


class Scheduling(Section):
    """One scheduler of a scheduler file, with all that it wraps and refers to filled in."""

    name: str
    simple: Simple = Simple()
    edits: tuple[Modifier | Historical, ...] = ()
    """What changes a trial's properties, outermost first."""
    cache: bool = False
    redis: Redis | None = None
    forwarding: Forwarding | None = None
    workers: tuple[WorkerGroup, ...] = ()
