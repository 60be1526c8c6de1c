"""The sites of one run, one for each kubeconfig context, each with its own part of the journal."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from kubetrial.errors import InputError, KubetrialError
from kubetrial.site import Site, Tenancy, WorkerSite, no_blocks, side_by_side
from kubetrial.store import Claim, Database, Entry, Identity, Journal, Settings
from kubetrial.waiting import Stop

HOME = ""
"""The experiment's own context."""


@dataclass(frozen=True)
class Station:
    site: Site
    journal: Journal

    def silence(self) -> float:
        return self.site.silence() if isinstance(self.site, WorkerSite) else 0


class Stations:
    def __init__(self, identity: Identity, home: Site, settings: Settings) -> None:
        self._identity, self._settings = identity, settings
        self.sites = {HOME: home}
        self.entered: dict[str, Station] = {}
        self.missed: list[str] = []
        """Why what an earlier run left in another context cannot be reached."""
        self._exit = ExitStack()

    def open(self, context: str) -> str:
        """Make the site of a context known. Returns its key."""
        key = HOME if context == self._settings.context else context
        if key not in self.sites:
            self.sites[key] = cluster_site(self._identity, self._settings, context)
        return key

    def enter(
        self,
        claim: Claim,
        stop: Stop,
        warn: Callable[[str], None],
        read_block: Callable[[str], str] = no_blocks,
    ) -> None:
        """Enter every known site, and any other in which an earlier run has left something."""
        scheduling = self._settings.scheduler
        parts = {key: _part(key, site) for key, site in self.sites.items()}
        for part in Journal.parts(claim.database, claim.subject):
            if part not in parts.values() and (key := self._reopen(claim.database, part)):
                parts[key] = part
        with ExitStack() as stack:
            for key, part in parts.items():
                journal = Journal(claim, part, shared=bool(scheduling and scheduling.forwarding))
                stack.callback(self.sites[key].leave)
                self.sites[key].enter(Tenancy(claim, journal, stop, warn, read_block))
                self.entered[key] = Station(self.sites[key], journal)
            self._exit = stack.pop_all()

    def entries(self) -> list[Entry]:
        return [entry for station in self.entered.values() for entry in station.journal.entries()]

    def restore(self, *, kept_too: bool = False) -> None:
        side_by_side(lambda s: s.site.restore(kept_too=kept_too), self.entered.values())

    def disown(self) -> None:
        side_by_side(lambda station: station.site.disown(), self.entered.values())

    def close(self) -> None:
        self._exit.close()

    def _reopen(self, database: Database, part: str) -> str | None:
        server, _, context = part.partition(" ")
        left = Journal.read(database, self._identity.subject, part)
        try:
            site = cluster_site(self._identity, self._settings, context)
            if site.address != server:
                raise InputError(f"context {context} now points at {site.address}")
            site.look([entry.ref for entry in left])
        except KubetrialError as error:
            self.missed.append(f"cannot undo what an earlier run left on {server}: {error}")
            return None
        self.sites[context] = site
        return context


def cluster_site(identity: Identity, settings: Settings, context: str | None) -> WorkerSite:
    from kubetrial.cluster.kubeconfig import Kubeconfig  # slow to import
    from kubetrial.cluster.site import ClusterSite

    return ClusterSite(
        Kubeconfig.load(context),
        identity.namespace,
        identity.name,
        allow_cluster_roles=settings.allow_cluster_roles,
    )


def _part(key: str, site: Site) -> str:
    return f"{site.address} {key}" if key and isinstance(site, WorkerSite) else ""
