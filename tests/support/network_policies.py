"""A stand-in for a network that enforces NetworkPolicies, which the test cluster's does not.

It turns the policies of one namespace into iptables rules on the test node, for that namespace's
pods alone. Like some real networks, it does so a moment after a pod has started.
"""

import threading
from contextlib import contextmanager

from kubetrial.spec.objects import labels_of, matches
from tests.support.node import on_node

_DIRECTIONS = {"Egress": ("to", "-s", "-d"), "Ingress": ("from", "-d", "-s")}


def _peer_addresses(peer, pods):
    if "ipBlock" in peer:
        return [peer["ipBlock"]["cidr"]]
    return [ip for ip, labels in pods.items() if matches(peer.get("podSelector"), labels)]


def _rules(direction, policies, pods):
    """For each isolated pod, what lets a connection pass, and then the rule that rejects it."""
    peers_key, own, other = _DIRECTIONS[direction]
    for ip, labels in pods.items():
        specs = [policy["spec"] for policy in policies]
        specs = [
            s for s in specs if direction in s["policyTypes"] and matches(s["podSelector"], labels)
        ]
        for rule in (rule for spec in specs for rule in spec.get(direction.lower(), ())):
            peers = rule.get(peers_key, [{"ipBlock": {"cidr": "0.0.0.0/0"}}])
            ports = [
                f"-p {p['protocol'].lower()} --dport {p['port']}" for p in rule.get("ports", ())
            ]
            for address in (address for peer in peers for address in _peer_addresses(peer, pods)):
                yield from (
                    f"{own} {ip} {other} {address} {port} -j RETURN" for port in ports or [""]
                )
        if specs:
            yield f"{own} {ip} -j DROP"


@contextmanager
def enforced(kube):
    chains = {direction: f"{kube.namespace}-{direction}" for direction in _DIRECTIONS}
    over = threading.Event()

    def apply(*lines):
        declared = [f":{chain} - [0:0]" for chain in chains.values()]
        text = "\n".join(["*filter", *declared, *lines, "COMMIT", ""])
        on_node(kube, "iptables-restore", "--noflush", "--wait", stdin=text)

    def follow():
        applied = None
        while not over.wait(0.5):
            objects = kube.list("pods,networkpolicies")
            policies = [obj for obj in objects if obj["kind"] == "NetworkPolicy"]
            running = [
                o for o in objects if o.get("status", {}).get("phase") in ("Pending", "Running")
            ]
            pods = {o["status"]["podIP"]: labels_of(o) for o in running if "podIP" in o["status"]}
            lines = [f"-A {chains[d]} {rule}" for d in chains for rule in _rules(d, policies, pods)]
            if lines != applied:
                apply(*lines)
                applied = lines

    jumps = [f"FORWARD -m conntrack --ctstate NEW -j {chain}" for chain in chains.values()]
    apply(*(f"-I {jump}" for jump in jumps))
    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        over.set()
        follower.join()
        apply(*(f"-D {jump}" for jump in jumps), *(f"-X {chain}" for chain in chains.values()))
