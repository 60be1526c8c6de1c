"""Which workloads of a fleet are tuned at the same time."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from kubetrial.store.fleets import FleetMember


def in_turns(
    members: Iterable[FleetMember], at_once: int, start: Callable[[FleetMember], Future[None]]
) -> None:
    """Start each member in order and wait for all, with at most `at_once` under way.

    An experiment holds the Lease of its namespace, so a member is passed over while another one
    of its namespace is under way.
    """
    waiting = list(members)
    namespaces: dict[Future[None], str] = {}
    while waiting or namespaces:
        for member in list(waiting):
            if len(namespaces) < at_once and member.ref.namespace not in namespaces.values():
                waiting.remove(member)
                namespaces[start(member)] = member.ref.namespace
        for ended in wait(namespaces, return_when=FIRST_COMPLETED).done:
            del namespaces[ended]
            ended.result()
