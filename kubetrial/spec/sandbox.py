"""What a trial's sandbox holds besides the copy, and where its seal is opened."""

import ipaddress
import re
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from kubetrial.spec.base import Model, Quantity

EVERYTHING = "all"
"""In `allow`, this stands for every host, and so removes the seal."""
MOST_CLONES = 20

_HOST_NAME = re.compile(
    r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
)
_HOST_AND_PORT = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?"
)


class Destination(NamedTuple):
    """A host's name or IP address, and its port if only one is meant."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `HOST` or `HOST:PORT`. An IPv6 address goes in brackets."""
        match = _HOST_AND_PORT.fullmatch(text.strip().lower())
        if match:
            host = (match["ipv6"] or match["host"]).removesuffix(".")
            destination = cls(host, int(match["port"]) if match["port"] else None)
            has_valid_port = destination.port is None or 0 < destination.port < 2**16
            if has_valid_port and (destination.is_ip_address or _HOST_NAME.fullmatch(host)):
                return destination
        # The text is left out, as a URL that was given by mistake may hold a password.
        raise ValueError("this must be HOST or HOST:PORT, such as mail.example.com:587, not a URL")

    @property
    def is_ip_address(self) -> bool:
        try:
            ipaddress.ip_address(self.host)
        except ValueError:
            return False
        return True

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"


def _host_and_port(text: str) -> str:
    return str(Destination.parse(text))


def _host_alone(text: str) -> str:
    if Destination.parse(text).port is not None:
        raise ValueError("a stand-in answers on the same ports as the original; drop the port")
    return _host_and_port(text)


def _name_alone(text: str) -> str:
    if Destination.parse(text).is_ip_address:
        raise ValueError("only a name can be pointed at a stand-in, and this is an IP address")
    return _host_alone(text)


HostAndPort = Annotated[str, AfterValidator(_host_and_port)]


class Clone(Model):
    """A Service in the cluster of which each trial gets a sealed copy, under the same names."""

    service: str
    """The Service's name."""
    namespace: str = ""
    """Its namespace, by default the copy's."""
    cloner: str = ""
    """Which [cloner](sandbox.md#clones) brings its data, by default the one for its image."""

    def __str__(self) -> str:
        name = f"{self.service}.{self.namespace}" if self.namespace else self.service
        return f"{name} ({self.cloner})" if self.cloner else name


class StandIn(Model):
    """Leads a name to another host, such as a database that was restored for the run."""

    name: Annotated[str, AfterValidator(_name_alone)]
    """The name that the application uses."""
    host: Annotated[str, AfterValidator(_host_alone)]
    """The host that answers in its place, on the same ports."""


class Sandbox(Model):
    """What a copy and its load may reach. Whatever is not named here is blocked."""

    clone: tuple[Clone, ...] = Field((), max_length=MOST_CLONES)
    """The dependencies of which each trial gets its own copy."""
    allow: tuple[HostAndPort, ...] = ()
    """Each `HOST[:PORT]` that is reached for real, or `all`."""
    stand_ins: tuple[StandIn, ...] = ()
    """Names that lead to another host."""
    blocked: tuple[HostAndPort, ...] = ()
    """Known dependencies that are cut off, for the report. An IP address must be proven so."""
    empty_volumes: tuple[str, ...] = ()
    """The volumes that start empty, and not with a copy of their files."""
    data_limit: Quantity = Field(10 * 2**30, gt=0)
    """The most data to take from all databases and volumes together, by default `10Gi`."""
    image: str = "busybox:1.36"
    """The image that verifies the seal and carries the data."""
    resolver_image: str = "registry.k8s.io/coredns/coredns:v1.12.1"
    """The image of the sandbox's name server, which notes the names that it is asked for."""

    @model_validator(mode="after")
    def _clones_are_sealed(self) -> Self:
        if self.clone and not self.is_sealed:
            raise ValueError("`allow: [all]` would let the clones reach production; name the hosts")
        return self

    @property
    def is_sealed(self) -> bool:
        return EVERYTHING not in self.allow

    @property
    def allowed(self) -> list[Destination]:
        """The hosts that are allowed by name."""
        return [Destination.parse(text) for text in self.allow if text != EVERYTHING]

    def description(self) -> list[str]:
        """What was cloned, allowed and blocked, as sentences for the plan and the reports."""
        sentences = []
        if self.clone:
            sentences.append(f"Cloned for each trial: {', '.join(map(str, self.clone))}.")
        for stand_in in self.stand_ins:
            sentences.append(f"{stand_in.host} stands in for {stand_in.name}.")
        if not self.is_sealed:
            return [*sentences, "The copy is not sealed, and reaches all that the original does."]
        if self.allow:
            sentences.append(f"Reached for real: {', '.join(self.allow)}.")
        if self.empty_volumes:
            sentences.append(f"Volumes that start empty: {', '.join(self.empty_volumes)}.")
        if self.blocked:
            sentences.append(f"Blocked: {', '.join(self.blocked)}, and all else.")
        else:
            sentences.append("Blocked: everything outside the sandbox.")
        return sentences


class SandboxReport(Model):
    """What a trial's sandbox was seen to do."""

    blocked: tuple[str, ...] = ()
    """The names that its pods, or those of the run's earlier trials, looked up in vain."""
    by_names_only: bool = False
    """Whether nothing kept one of its pods from an IP address."""

    def remarks(self) -> list[str]:
        """Each starts in lower case, as a warning does."""
        remarks = [f"the sandbox asked for {name}, which is blocked" for name in self.blocked]
        if self.by_names_only:
            remarks.append(
                "the sandbox is sealed by names only, as no NetworkPolicy holds here and its pods "
                "may not change their routes; an IP address in an image or in data is not blocked"
            )
        return remarks
