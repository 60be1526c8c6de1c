"""Tells the requests for one workload from the others in a proxy's log.

Proxies name a Service in several ways. A log may also come from another namespace than the one
being tuned, so if no line names the workload's Service exactly, the only likely name is taken.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from kubetrial.errors import InputError
from kubetrial.loads.replay.formats import Entry, LoggedRequest, Unused

_MOST_HELD = 20_000
_MOST_NAMES = 1000
_NEGLIGIBLE_SHARE = 0.05
"""So few requests for an unknown host may be a scanner's."""
_NO_NAME = re.compile(r"-?|[\d.]+|\[.*\]|localhost")


@dataclass(frozen=True)
class Destination:
    """The names by which requests reach a workload."""

    namespace: str
    services: Collection[str]
    ports: Collection[str] = ()
    """The names of those Services' ports."""
    hosts: Collection[str] = ()
    """Those of its Ingresses, and any that the user has named."""

    def is_exactly(self, name: str) -> bool:
        ports = "|".join([r"\d+", *map(re.escape, self.ports)])
        namespace = self.namespace
        for service in self.services:
            shortened = "-".join(part.replace("-", "")[:8] for part in (namespace, service))
            spellings = (
                rf"{service}(\.{namespace}(\.svc(\..+)?)?)?",  # DNS, and so Istio
                rf"{namespace}-{service}-({ports})(@\w+)?",  # ingress-nginx and Traefik
                rf"k8s-{shortened}-\w+",  # the AWS Load Balancer Controller
            )
            if re.fullmatch("|".join(spellings), name):
                return True
        return self._has_host(name)

    def resembles(self, name: str, host: str) -> bool:
        has_service = (re.search(rf"(^|\W){service}(\W|$)", name) for service in self.services)
        return self._has_host(host) or any(has_service)

    def is_in_cluster(self, name: str) -> bool:
        """Whether it is spelt as the name of some Service is, be that ours or not."""
        patterns = rf"\.svc\b|\.{self.namespace}$|^{self.namespace}-.+-\w+(@\w+)?$"
        return bool(re.search(patterns, name))

    def _has_host(self, name: str) -> bool:
        """In an Ingress, `*` stands for the first label of a host."""
        return name in self.hosts or f"*.{name.partition('.')[2]}" in self.hosts


def only_for(destination: Destination, entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, with those for other services marked as such. Their order may change.

    A HAR, whose requests have bodies, knows the workload by another name than a proxy's log does.
    """
    is_exact = lru_cache(maxsize=_MOST_NAMES)(destination.is_exactly)
    logged, recorded = _Choice(destination), _Choice(destination)
    for entry in entries:
        if isinstance(entry, Unused) or entry.is_probe:
            yield entry
            continue
        name, choice = _name_in(entry), logged if entry.body is None else recorded
        if not name:
            yield entry
        elif is_exact(name):
            choice.found_exact(name, entry)
            yield entry
        else:
            yield from choice.consider(name, entry)
    yield from logged.finish()
    yield from recorded.finish()


def without_outgoing(destination: Destination, entries: Iterable[Entry]) -> Iterator[Entry]:
    """A sidecar's entries, with the requests that its pod sent to others marked as such."""
    is_exact = lru_cache(maxsize=_MOST_NAMES)(destination.is_exactly)
    for entry in entries:
        if isinstance(entry, LoggedRequest) and entry.upstream and not is_exact(entry.upstream):
            yield Unused.OTHER_SERVICE
        else:
            yield entry


@lru_cache(maxsize=_MOST_NAMES)
def host_name(host: str) -> str:
    """Without the port. It is empty for an address, which says nothing about the service."""
    name = re.sub(r":\d+$", "", host.lower())
    return "" if _NO_NAME.fullmatch(name) else name


def _name_in(request: LoggedRequest) -> str:
    return request.upstream or host_name(request.host)


class _Choice:
    """Holds back the requests under other names, until it is clear whether one name is ours."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._held: list[LoggedRequest] | None = []
        self._names: Counter[str] = Counter()
        self._likely: set[str] = set()
        self._hosts: Counter[str] = Counter()
        """Those of the names that are hosts, for want of an upstream."""
        self._has_exact = False
        self._direct_requests = 0
        """Those whose host is the Service's own name, as its callers in the cluster write it."""
        self._chosen: str | None = None

    def found_exact(self, name: str, request: LoggedRequest) -> None:
        if self._chosen is not None:
            self._names[name] += 1
            raise self._unclear()
        self._has_exact = True
        self._direct_requests += not (request.upstream or self._destination.hosts)

    def consider(self, name: str, request: LoggedRequest) -> Iterator[Entry]:
        if name in self._names or len(self._names) < _MOST_NAMES:
            self._names[name] += 1
            is_new = self._names[name] == 1
            if is_new and self._destination.resembles(name, host_name(request.host)):
                self._likely.add(name)
            if not request.upstream:
                self._hosts[name] += 1
        if self._held is None:
            yield request if name == self._chosen else Unused.OTHER_SERVICE
            return
        self._held.append(request)
        if len(self._held) >= _MOST_HELD:
            yield from self._release()

    def finish(self) -> Iterator[Entry]:
        yield from self._release()
        if self._names and not self._has_exact and self._chosen != (self._best() or ""):
            raise self._unclear()
        # A log with calls from within the cluster is the workload's own, and has its public
        # hosts too. Leaving those out would size it for a part of its traffic.
        public = sum(count for _, count in self._public_hosts())
        if self._direct_requests and public > _NEGLIGIBLE_SHARE * self._direct_requests:
            raise self._unclear()

    def _public_hosts(self) -> list[tuple[str, int]]:
        """Each with its number of requests, the commonest first."""
        is_in_cluster = self._destination.is_in_cluster
        return [(h, n) for h, n in self._hosts.most_common() if "." in h and not is_in_cluster(h)]

    def _best(self) -> str | None:
        candidates = self._likely or set(self._names)
        if len(candidates) != 1 or self._has_exact:
            return None
        (name,) = candidates
        return name if self._likely or not self._destination.is_in_cluster(name) else None

    def _release(self) -> Iterator[Entry]:
        if self._held is not None:
            held, self._held, self._chosen = self._held, None, self._best()
            for request in held:
                yield request if _name_in(request) == self._chosen else Unused.OTHER_SERVICE

    def _unclear(self) -> InputError:
        names = ", ".join(name[:80] for name, _ in self._names.most_common(8))
        fix = "pass only their lines, as in `grep NAME FILE | kubetrial ... --replay -`"
        if hosts := self._public_hosts():
            fix = f"name their host, as in --header 'Host: {hosts[0][0][:80]}', or {fix}"
        return InputError(
            f"the log has requests for {names}, and it is not clear which are for Service "
            f"{' or '.join(self._destination.services)}; {fix}"
        )
