"""What the user may decide for the experiment. Whatever is None is worked out."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kubetrial.errors import InputError
from kubetrial.redaction import (
    has_secret,
    is_secret_header,
    remember_header,
    remember_setting,
    remember_within,
)
from kubetrial.spec.sandbox import EVERYTHING, MOST_CLONES, Clone, Destination, Sandbox, StandIn

if TYPE_CHECKING:
    from kubetrial.spec.cost import Prices

DEFAULT_SLOWDOWN = 20.0
SCRIPT_OPTIONS = ("k6", "locust", "job")
REPLAY_OPTIONS = ("replay", "openapi")
REQUEST_OPTIONS = ("path", "method", "body")


@dataclass(frozen=True, kw_only=True)
class PriceOptions:
    """What resources cost, for `scan` and `tune` alike."""

    cpu_price: float = 17.0
    """The price of a core for a month (default 17)."""
    memory_price: float = 3.0
    """The price of a GiB for a month (default 3)."""
    currency: str = "USD"
    """What those prices are in (default USD)."""

    def __post_init__(self) -> None:
        for name, price in (("cpu_price", self.cpu_price), ("memory_price", self.memory_price)):
            if not (price > 0 and math.isfinite(price)):
                raise InputError(f"{_flag(name)} must be above 0, not {price}")

    @property
    def prices(self) -> "Prices":
        from kubetrial.spec.cost import Prices  # The command line reads this file on every start.

        return Prices(cpu=self.cpu_price, memory=self.memory_price, currency=self.currency)


@dataclass(frozen=True, kw_only=True)
class WorkloadOptions(PriceOptions):
    """The load, the bounds and the prices for tuning one workload."""

    replay: tuple[str, ...] = ()
    """An access log or a HAR to replay, or -. Repeat it for more. By default the pods' own logs."""
    openapi: str | None = None
    """For a replay: an OpenAPI file, whose examples are the bodies of the log's writes."""
    k6: str | None = None
    """A k6 script to use as the load. Its thresholds are bounds too."""
    locust: str | None = None
    """A Locust file to use as the load, with 20 users unless --env sets LOCUST_USERS."""
    job: str | None = None
    """A file with a Job to use as the load, for any protocol. It must print p95_ms=NUMBER."""
    load_image: str | None = None
    """An image to use in place of k6's or Locust's, with the extensions or packages you need."""
    env: tuple[str, ...] = ()
    """NAME=VALUE for the load. Repeat it for more. secret:NAME/KEY in a value reads a Secret."""
    service: str | None = None
    """The Service to send load to, as NAME or NAME:PORT."""
    path: str | None = None
    """With no script: the path to request. It must do real work, which a health check does not."""
    method: str | None = None
    """With no script: the HTTP method. By default GET, or POST with --body."""
    body: str | None = None
    """With no script: the request's body, or @FILE."""
    header: tuple[str, ...] = ()
    """With no script: 'Name: value'. Repeat it for more. It takes secret:NAME/KEY as --env does."""
    rate: int | None = None
    """With no script: requests a second (default 20). Give your peak."""
    duration: int | None = None
    """Seconds of load in each trial. By default a k6 script's own, else 30, or 120 with an HPA."""
    max_slowdown: float | None = None
    """By how many percent p95 latency may rise (default 20)."""
    max_latency: float | None = None
    """A bound on p95 latency in ms, in place of --max-slowdown's default."""
    headroom: float = 0
    """Percent more load that the answer must bear, and memory that it must spare (at least 15)."""
    lower_limits: bool = False
    """The load covers all that the service does, so limits and heaps may fall with the requests."""
    container: str | None = None
    """Tune only this container. By default all that have requests, sidecars too."""
    min_replicas: int | None = None
    """The fewest pods to try. By default 2, or 1 if that is today's number."""
    clone: tuple[str, ...] = ()
    """A Service to clone besides those that are found, as NAME or NAME.NAMESPACE."""
    allow: tuple[str, ...] = ()
    """HOST[:PORT] that the copy may reach for real, or `all` on a staging system."""
    stand_in: tuple[str, ...] = ()
    """NAME=HOST, to lead a name that the copy uses to another host, such as a restored database."""
    block: tuple[str, ...] = ()
    """A dependency to cut off, and not to clone."""
    empty_volume: tuple[str, ...] = ()
    """A volume that the copy gets empty, and not with a copy of its files."""
    parallel: int | None = None
    """The most copies to run at once, today's included (default 6, or as many as fit)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._remember_secrets()
        positive = ("rate", "duration", "max_latency", "min_replicas", "parallel")
        for name in (*positive, "max_slowdown", "headroom"):
            value, zero_too = getattr(self, name), name in ("max_slowdown", "headroom")
            if value is not None and not (
                math.isfinite(value) and value >= 0 and (value or zero_too)
            ):
                least = "0 or more" if zero_too else "above 0"
                raise InputError(f"{_flag(name)} must be {least}, not {value}")
        if self.path is not None and not self.path.startswith("/"):
            raise InputError(f"--path must start with /, as /search?q=a does, not {self.path!r}")
        if not re.fullmatch(r"[A-Z-]+", self.http_method):
            raise InputError(f"--method must be a word such as POST, not {self.method!r}")
        if not all(re.match(r"[A-Za-z_]\w*=", pair, re.ASCII) for pair in self.env):
            raise InputError("--env takes NAME=VALUE, as in --env BASE_URL=http://orders")
        self._refuse_two_loads()
        self.sandbox()

    @property
    def http_method(self) -> str:
        return (self.method or ("GET" if self.body is None else "POST")).upper()

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (pair.partition("=") for pair in self.env)}

    @property
    def load_percent(self) -> int:
        """How heavy the load is before `--headroom`, in percent of the load as it was written."""
        given = self.variables.get("LOAD_PERCENT", "")
        return max(int(given), 1) if given.isdecimal() else 100

    @property
    def slowdown(self) -> float | None:
        """The bound on latency relative to today's, in percent, if there is one."""
        if self.max_slowdown is None and self.max_latency is None:
            return DEFAULT_SLOWDOWN
        return self.max_slowdown

    @property
    def load_options(self) -> list[str]:
        """The flags given that describe a load, scripts first."""
        names = (*SCRIPT_OPTIONS, *REPLAY_OPTIONS, *REQUEST_OPTIONS, "header", "rate")
        return [_flag(name) for name in names if getattr(self, name) not in (None, ())]

    @property
    def replays(self) -> bool:
        """Whether the load is made from logs, as it is unless another is described."""
        return set(self.load_options) <= {"--replay", "--openapi", "--header"}

    @property
    def secret_options(self) -> list[str]:
        """The flags whose values hold a credential, and not just a reference to a Secret."""
        holds_secret = {
            "--header": any(map(is_secret_header, self.header)),
            "--env": any(map(has_secret, self.env)),
            "--path": has_secret(self.path or ""),
            "--body": has_secret(self.body or ""),
        }
        return [flag for flag, is_secret in holds_secret.items() if is_secret]

    def _remember_secrets(self) -> None:
        """The service may echo any of them in an error, which we would then show."""
        for header in self.header:
            remember_header(header)
        for name, value in self.variables.items():
            remember_setting(name, value)
        remember_within(f"{self.path or ''} {self.body or ''}")

    def sandbox(self) -> Sandbox:
        """What the user has decided about the copy's dependencies."""
        clones = []
        for text in self.clone:
            service, namespace, *_ = (*_destination("--clone", text).host.split("."), "")
            clones.append(Clone(service=service, namespace=namespace))
        stand_ins = []
        for pair in self.stand_in:
            name, _, host = pair.partition("=")
            try:
                stand_ins.append(StandIn(name=name, host=host))
            except ValueError:
                raise InputError(
                    "--stand-in takes NAME=HOST with no ports, as in postgres=restored.example.com"
                ) from None
        allow = tuple(str(_destination("--allow", text)) for text in self.allow)
        blocked = tuple(str(_destination("--block", text)) for text in self.block)
        if EVERYTHING in allow and (clones or blocked):
            raise InputError("--allow all leaves nothing to clone or to block; name the hosts")
        if len(clones) > MOST_CLONES:
            raise InputError(f"a sandbox holds at most {MOST_CLONES} clones; drop some --clone")
        return Sandbox(
            clone=tuple(clones),
            allow=allow,
            stand_ins=tuple(stand_ins),
            blocked=blocked,
            empty_volumes=self.empty_volume,
        )

    def _refuse_two_loads(self) -> None:
        if self.job and self.load_image:
            raise InputError("--job names its own image, so drop --load-image")
        given = [flag for flag in self.load_options if not (self.job and flag == "--rate")]
        if (self.k6 or self.locust or self.job) and given[1:]:
            raise InputError(
                f"{given[0]} is the whole load, so drop {given[1]}; "
                "--env passes a variable to it, and --headroom scales it"
            )
        if (self.replay or self.openapi) and not self.replays:
            raise InputError(
                f"{given[0]} is for a replay, which takes its requests and their rate from the "
                f"log; drop {next(flag for flag in reversed(given) if flag != '--header')}, "
                "and scale it with --headroom"
            )


def _destination(flag: str, text: str) -> Destination:
    try:
        return Destination.parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
