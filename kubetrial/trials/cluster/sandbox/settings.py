"""Reads a pod's settings, and finds the hosts, IP addresses and logins that they name."""

import base64
import ipaddress
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.status.workloads import used_by
from kubetrial.spec.objects import Object, Ref, all_containers, dig
from kubetrial.spec.sandbox import Destination

_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9]{1,15})(?:\+[a-z0-9]{1,15})?://(?:(?P<login>[^\s/\"']{0,512})@)?"
    r"(?P<hosts>[\w.:,\[\]-]+)(?:/(?P<database>[\w-]+))?",
    re.IGNORECASE,
)
_AFTER_A_HOST_KEY = re.compile(
    r"(?:host|hostname|addr|address|server|endpoint|broker|upstream|url|uri|node|seed|(?<!\S)-h)"
    r"(?:s|es)?[\"']?(?: {0,40}[:=] {0,40}| )[\"'\[]{0,2}(?P<hosts>[\w.:,-]+)(?![\w.:,/@$-])",
    re.IGNORECASE,
)
_WITH_A_PORT = re.compile(r"(?<![\w./-])([a-z0-9][a-z0-9.-]{0,252})[: ](\d{2,5})(?![\w.])")
_IN_THE_CLUSTER = re.compile(r"(?<![\w.-])[a-z0-9.-]{1,200}\.svc(?:\.cluster\.local)?(?![\w.-])")
_IP_ADDRESS = re.compile(
    r"(?<![\w.-])(\d{1,3}(?:\.\d{1,3}){3})(?![\w-]|\.\d|/\d\d?(?![\w/]))|\[([0-9a-fA-F:]{3,39})\]"
)
_USUAL_PORTS = {"postgres": 5432, "postgresql": 5432, "mysql": 3306, "mariadb": 3306}
_USUAL_PORTS |= {"redis": 6379, "rediss": 6379, "amqp": 5672, "amqps": 5671, "mongodb": 27017}


class Setting(NamedTuple):
    """One line of a pod's settings. It may hold a secret, so only `place` is ever shown."""

    place: str
    line: str


class Mention(NamedTuple):
    """Something in a pod's settings that may be a host."""

    destination: Destination
    is_certain: bool
    """False for a mere word before a number, which counts only if a Service has that port."""


class Login(NamedTuple):
    """How a client is set up to log in to a server."""

    user: str
    password: str
    database: str


@dataclass
class PodSettings:
    """A pod's variables and commands, and the ConfigMaps and Secrets that it reads."""

    lines: list[Setting] = field(default_factory=list)
    unreadable: list[Ref] = field(default_factory=list)
    """The ConfigMaps and Secrets that we may not read."""

    @classmethod
    def read(
        cls, pod_spec: Object, namespace: str, get: Callable[[Ref], Object | None]
    ) -> "PodSettings":
        settings = cls()
        for container in all_containers(pod_spec):
            words = [*(container.get("command") or ()), *(container.get("args") or ())]
            settings._add(f"the command of container {container['name']}", " ".join(words))
            for variable in container.get("env") or ():
                name = variable["name"]
                settings._add(f"variable {name}", f"{name}={variable.get('value', '')}")
        for kind in ("ConfigMap", "Secret"):
            for name in sorted(used_by(pod_spec, kind)):
                ref = Ref("v1", kind, namespace, name)
                try:
                    settings._add_entries(pod_spec, ref, get(ref) or {})
                except ApiError as error:
                    if not error.denied:
                        raise
                    settings.unreadable.append(ref)
        return settings

    def mentions(self) -> Iterator[Mention]:
        for _, line in self.lines:
            for url in _URL.finditer(line):
                usual_port = _USUAL_PORTS.get(url["scheme"].lower())
                for destination in _destinations(url["hosts"]):
                    yield Mention(
                        Destination(destination.host, destination.port or usual_port), True
                    )
            rest = _URL.sub(" ", line)  # so that no part of a password is taken for a host
            for match in _AFTER_A_HOST_KEY.finditer(rest):
                for destination in _destinations(match["hosts"]):
                    yield Mention(destination, True)
            for destination in _destinations(",".join(_IN_THE_CLUSTER.findall(rest))):
                yield Mention(destination, True)
            for host, port in _WITH_A_PORT.findall(rest):
                for destination in _destinations(f"{host}:{port}"):
                    yield Mention(destination, False)

    def ip_addresses(self) -> dict[str, str]:
        """Each address that could lead to another machine, with the place that has it."""
        places: dict[str, str] = {}
        for place, line in self.lines:
            for match in _IP_ADDRESS.finditer(line):
                with suppress(ValueError):
                    address = ipaddress.ip_address(match[1] or match[2])
                    if not (address.is_loopback or address.is_unspecified or address.is_reserved):
                        places.setdefault(str(address), place)
        return places

    def logins(self, hosts: Collection[str]) -> list[Login]:
        """Those in the URLs that lead to one of these hosts."""
        logins = []
        for _, line in self.lines:
            for url in _URL.finditer(line):
                named = {destination.host for destination in _destinations(url["hosts"])}
                if url["login"] and named.intersection(hosts):
                    user, _, password = url["login"].partition(":")
                    logins.append(Login(unquote(user), unquote(password), url["database"] or ""))
        return logins

    def _add_entries(self, pod_spec: Object, ref: Ref, obj: Object) -> None:
        entries = dict(obj.get("data") or {})
        if ref.kind == "Secret":
            for key, encoded in entries.items():
                entries[key] = base64.b64decode(encoded).decode(errors="replace")
            entries |= obj.get("stringData") or {}
        variables = _variables_from(pod_spec, ref)
        for key, text in entries.items():
            for name in [key] if variables is None else variables.get(key, ()):
                self._add(f"{key} in {ref}", f"{name}={text}")

    def _add(self, place: str, text: str) -> None:
        for line in text.splitlines():
            if not line.lstrip().startswith(("#", ";", "//")):
                self.lines.append(Setting(place, line))


def _variables_from(pod_spec: Object, source: Ref) -> dict[str, list[str]] | None:
    """The variables that take each key of a ConfigMap or Secret, or None if all keys are read."""
    whole = [pod_spec.get("volumes"), *(c.get("envFrom") for c in all_containers(pod_spec))]
    if source.name in used_by({"sources": whole}, source.kind):
        return None
    field_name = "secretKeyRef" if source.kind == "Secret" else "configMapKeyRef"
    variables: dict[str, list[str]] = {}
    for container in all_containers(pod_spec):
        for variable in container.get("env") or ():
            reference = dig(variable, "valueFrom", field_name, default={})
            if reference.get("name") == source.name:
                variables.setdefault(reference["key"], []).append(variable["name"])
    return variables


def _destinations(hosts: str) -> Iterator[Destination]:
    for text in hosts.split(","):
        with suppress(ValueError):
            yield Destination.parse(text)
