"""Decides from what a canary saw whether the change holds. Nothing here does any I/O.

A change holds only if nothing went wrong and there was enough to go by. With two more pods behind
the Services, each has less to do than a real pod will. So what the candidate used is scaled up to
what the workload's own pods bear before it is compared with what the change leaves them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kubetrial.delivery.canary.guard import Harm
from kubetrial.delivery.canary.traffic import FEWEST_REQUESTS, Traffic
from kubetrial.experiments.checking.change import holders
from kubetrial.kube.usage import UsageReading
from kubetrial.report.summary import span
from kubetrial.spec.objects import Object
from kubetrial.spec.usage import IDLE_MILLICORES
from kubetrial.workloads.production import (
    CPU_TOLERANCE,
    LEAST_HEADROOM,
    UNOBSERVED,
    Production,
    with_headroom,
)
from kubetrial.workloads.reservation import Resource, limit_of, request_of

Outcome = Literal["holds", "does not hold", "could not be proven"]

_BYTES_A_PROBE = 200
_FEWEST_BYTES, _FEWEST_BYTES_A_SECOND = 10_000, 50
"""Beyond its probes, a pod with no work receives less than this from scrapers and timers."""
_LEAST_SHARE_OF_CONTROL = 0.5
_RISE_FROM_CLIENTS = 2
"""A pod has clients if it receives this many times what it did before it joined the Services."""


@dataclass(frozen=True, kw_only=True)
class Observed:
    """All that is known when a canary ends."""

    today: Object
    proposed: Object
    """The pod specs, as admission leaves them."""
    replicas: int
    """How many pods of its own the workload had."""
    seconds: float = 0
    """For how long the two pods served."""
    harm: Harm | None = None
    interruption: str = ""
    """A clause on what ended the canary early, through no fault of the change."""
    control: Mapping[str, UsageReading] = field(default_factory=dict)
    candidate: Mapping[str, UsageReading] = field(default_factory=dict)
    """By container."""
    late_control: Mapping[str, UsageReading] = field(default_factory=dict)
    late_candidate: Mapping[str, UsageReading] = field(default_factory=dict)
    """The same for the second half of that time, as a pod may spend the first on starting."""
    probes: float = 0
    """How many probes each pod answered meanwhile."""
    bytes_a_second_unserved: float | None = None
    """What the candidate received once it had started, until it joined the Services."""
    may_need_less_memory: frozenset[str] = frozenset()
    """The containers in which the change does more than set resources, as by lowering a heap."""
    traffic: Traffic | None = None
    source: str = ""
    """Where the traffic was read."""
    unread_seconds: float = 0
    """For how long before the end that source had been silent."""
    production: Production = UNOBSERVED
    later_pairs: tuple[Traffic, ...] = ()
    """The traffic of the fresh pairs of pods that followed, as this pair's was a close call."""

    def followed_by(self, pair: "Observed") -> "Observed":
        """A later pair adds to what is known of latency and errors, and may end it all."""
        if pair.harm:
            return pair
        is_comparable = pair.source == self.source
        added = [pair.traffic] if pair.traffic and is_comparable else []
        later_pairs = (*self.later_pairs, *added)
        return replace(self, later_pairs=later_pairs, interruption=pair.interruption)


@dataclass(frozen=True)
class Judgement:
    """The outcome of a canary, in sentences."""

    outcome: Outcome
    summary: str
    evidence: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    is_close_call: bool = False
    """Whether it may be only luck that leaves it unproven, so that another pair may help."""


def judge(observed: Observed) -> Judgement:
    evidence, gaps = tuple(_evidence(observed)), tuple(_gaps(observed))
    if observed.harm:
        when = f"after {span(observed.seconds)}" if observed.seconds else "before it served"
        summary = f"The guard stopped it {when}: {observed.harm.message}."
        return Judgement("does not hold", summary, evidence)
    if observed.interruption:
        summary = f"The canary ended early, as {observed.interruption}."
        return Judgement("could not be proven", summary, evidence)
    if faults := list(_faults(observed)):
        return Judgement("does not hold", " ".join(faults), evidence, gaps)
    if doubts := [*_doubts_of_traffic(observed), *_doubts_of_size(observed)]:
        return Judgement("could not be proven", " ".join(doubts), evidence, gaps)
    findings = observed.traffic.findings(observed.later_pairs) if observed.traffic else []
    if unproven := [finding for finding in findings if finding.outcome != "holds"]:
        summary = (
            f"The candidate had {unproven[0]}, which was not shown to be within the bound. "
            "Give it longer with --for, or more room."
        )
        is_close = all(finding.candidate <= finding.limit for finding in unproven)
        return Judgement("could not be proven", summary, evidence, gaps, is_close)

    covered = "Memory and CPU"
    if observed.traffic:
        figures = observed.traffic.figures(observed.traffic.total.candidate)
        names = ["Latency"] if observed.traffic.has_latency else []
        names += ["errors"] if "errors_percent" in figures else []
        covered = ", ".join([*names, "memory and CPU"])
    summary = (
        f"{covered[0].upper()}{covered[1:]} held for {span(observed.seconds)} of real traffic."
    )
    return Judgement("holds", summary, evidence, gaps)


def _faults(observed: Observed) -> Iterator[str]:
    """What the candidate itself used beyond what the change leaves it."""
    for name, used in _by_holder(observed.candidate).items():
        memory, cpu = (_lowered(observed, name, resource) for resource in ("memory", "cpu"))
        for side, amount in memory.items():
            if used.peak_memory_mib and with_headroom(used.peak_memory_mib, 0) > amount:
                yield (
                    f"{_subject(name)} needed {used.peak_memory_mib:.0f}Mi, which leaves its "
                    f"memory {side} of {amount}Mi under {LEAST_HEADROOM}% above that."
                )
                break
        if "request" in cpu and (used.cpu_millicores or 0) > (1 + CPU_TOLERANCE) * cpu["request"]:
            yield (
                f"{_subject(name)} used {used.cpu_millicores:.0f}m of CPU and requests only "
                f"{cpu['request']}m, so it borrowed what a busy node will not lend."
            )


def _doubts_of_traffic(observed: Observed) -> Iterator[str]:
    traffic = observed.traffic
    own, others = (
        _work_received(observed, side) for side in (observed.candidate, observed.control)
    )
    is_idle = own < _FEWEST_BYTES + (0 if traffic else _FEWEST_BYTES_A_SECOND * observed.seconds)
    if traffic:
        own, others = traffic.total.candidate.requests, traffic.total.control.requests
    if is_idle:
        yield (
            "There was too little traffic: the candidate received next to nothing but its probes. "
            "Run it in busier hours, and see that clients open new connections now and then."
        )
    elif traffic and traffic.total.requests < FEWEST_REQUESTS:
        yield (
            f"There was too little traffic: one pod served {traffic.total.requests:,.0f} requests, "
            f"and it takes {FEWEST_REQUESTS:,}. Give it longer with --for."
        )
    elif own < _LEAST_SHARE_OF_CONTROL * others:
        yield "The candidate got under half of the control's traffic, so they cannot be compared."
    elif traffic and observed.unread_seconds > max(60, observed.seconds / 10):
        yield f"Nothing came from {observed.source} in the last {span(observed.unread_seconds)}."
    elif not (traffic or _had_clients(observed) or _was_as_busy_as_the_others(observed)):
        yield (
            "Nothing shows that the candidate did its share of the work: what it received may be "
            f"chatter with a broker, and it used under {IDLE_MILLICORES}m of CPU or under half of "
            "what others did. Count its work with --latency-query, or run it in busier hours."
        )


def _had_clients(observed: Observed) -> bool:
    if observed.bytes_a_second_unserved is None:
        return False
    chatter = observed.bytes_a_second_unserved * observed.seconds
    return _received(observed.candidate) > _RISE_FROM_CLIENTS * chatter


def _was_as_busy_as_the_others(observed: Observed) -> bool:
    """A worker may get no job at all, as does a Kafka consumer for which no partition is left."""
    own = {name: used.cpu_millicores or 0 for name, used in observed.late_candidate.items()}
    others = ((observed.late_control, 1), (observed.production.containers, _dilution(observed)))
    for readings, factor in others:
        for name, used in readings.items():
            due = (used.cpu_millicores or 0) / factor
            if due >= IDLE_MILLICORES and own.get(name, due) < _LEAST_SHARE_OF_CONTROL * due:
                return False
    return max(own.values(), default=0) >= IDLE_MILLICORES


def _doubts_of_size(observed: Observed) -> Iterator[str]:
    """Whether the lowered amounts are also enough for all that the real pods have to do."""
    candidate, control = _by_holder(observed.candidate), _by_holder(observed.control)
    live = _by_holder(observed.production.containers)
    for name, _ in holders(observed.proposed):
        if name not in candidate:  # an init container, which has ended
            continue
        readings = (candidate[name], control.get(name, UsageReading()), live.get(name))
        if doubt := _doubt_of_memory(observed, name, *readings):
            yield doubt
        if doubt := _doubt_of_cpu(observed, name, *readings):
            yield doubt


def _doubt_of_memory(
    observed: Observed,
    name: str,
    own: UsageReading,
    control: UsageReading,
    live: UsageReading | None,
) -> str:
    lowered = _lowered(observed, name, "memory")
    growth = own.memory_growth_mib_per_minute or 0
    if growth and (lowered or growth > 2 * (control.memory_growth_mib_per_minute or 0)):
        return (
            f"{_subject(name)} still grew by {growth:.1f} MiB a minute at the end, so its peak is "
            "unknown. Give it longer with --for."
        )
    if not lowered:
        return ""
    if not own.peak_memory_mib:
        return f"{_subject(name)} has less memory, and its use could not be measured."
    if live and live.oom_killed:
        return f"{_subject(name)} has run out of memory in a live pod, with more than this."
    is_like_control = name not in observed.may_need_less_memory
    if is_like_control and with_headroom(control.peak_memory_mib or 0, 0) > min(lowered.values()):
        return (
            f"{_subject(name)} needed {control.peak_memory_mib:.0f}Mi in the control, so the "
            f"candidate missed the work that takes most. With it, {min(lowered.values())}Mi would "
            "leave too little. If its heap follows its limit, set the heap's cap in the change."
        )
    if live and live.peak_memory_mib and control.peak_memory_mib:
        # What a live pod needed beyond the control came from work, or an age, that neither had.
        unseen = max(live.peak_memory_mib - control.peak_memory_mib, 0)
        expected = own.peak_memory_mib + unseen * min(
            own.peak_memory_mib / control.peak_memory_mib, 1
        )
        if with_headroom(expected, 0) > min(lowered.values()):
            return (
                f"{_subject(name)} has needed {live.peak_memory_mib:.0f}Mi in a live pod and only "
                f"{control.peak_memory_mib:.0f}Mi in the control, so the canary missed the work "
                f"that takes most. With it, {min(lowered.values())}Mi would leave too little."
            )
    return ""


def _doubt_of_cpu(
    observed: Observed,
    name: str,
    own: UsageReading,
    control: UsageReading,
    live: UsageReading | None,
) -> str:
    lowered = _lowered(observed, name, "cpu")
    if not lowered:
        return ""
    if own.cpu_millicores is None:
        return f"{_subject(name)} has less CPU, and its use could not be measured."
    factor, load = _dilution(observed), "a real pod's share of this traffic"
    if observed.production.source == "prometheus" and live and live.cpu_millicores:
        in_busy_hours = live.cpu_millicores / max(control.cpu_millicores or 0, 1)
        if in_busy_hours > factor:
            factor, load = in_busy_hours, "the traffic of its busy hours"
    expected = own.cpu_millicores * factor
    for side, amount in lowered.items():
        most = amount * (1 + CPU_TOLERANCE) if side == "request" else amount / (1 + CPU_TOLERANCE)
        if expected > most:
            return (
                f"{_subject(name)} used {own.cpu_millicores:.0f}m of CPU, and would use about "
                f"{expected:.0f}m under {load}. That is too much for a {side} of {amount}m."
            )
    return ""


def _dilution(observed: Observed) -> float:
    """How many times the candidate's traffic each real pod gets, once the added two have gone."""
    factor = (observed.replicas + 2) / max(observed.replicas, 1)
    if observed.traffic and observed.traffic.total.requests:
        control, candidate = observed.traffic.total
        factor *= max(control.requests / candidate.requests, 1)
    return factor


def _lowered(observed: Observed, name: str, resource: Resource) -> dict[str, int]:
    """The container's `request` and `limit`, of those that the change lowers or first sets."""
    before = dict(holders(observed.today)).get(name, {})
    after = dict(holders(observed.proposed)).get(name, {})
    lowered = {}
    for side, amount_of in (("limit", limit_of), ("request", request_of)):
        was, now = amount_of(before, resource), amount_of(after, resource)
        if now and (now < was or not was):
            lowered[side] = now
    return lowered


def _by_holder(readings: Mapping[str, UsageReading]) -> dict[str, UsageReading]:
    """With the sum of the containers under the empty name, for a pod's own `resources`."""
    whole = UsageReading(
        cpu_millicores=sum(reading.cpu_millicores or 0 for reading in readings.values()),
        peak_memory_mib=sum(reading.peak_memory_mib or 0 for reading in readings.values()),
        oom_killed=any(reading.oom_killed for reading in readings.values()),
    )
    return {**readings, "": whole}


def _work_received(observed: Observed, readings: Mapping[str, UsageReading]) -> float:
    return _received(readings) - _BYTES_A_PROBE * observed.probes


def _received(readings: Mapping[str, UsageReading]) -> float:
    """In bytes. Every container of a pod sees the same network."""
    return max((reading.received_bytes or 0 for reading in readings.values()), default=0)


def _subject(name: str) -> str:
    return f"Container {name}" if name else "The pod"


def _evidence(observed: Observed) -> Iterator[str]:
    if observed.traffic:
        control, candidate = observed.traffic.total
        yield (
            f"The candidate served {candidate.requests:,.0f} requests and the control "
            f"{control.requests:,.0f}, by {observed.source}."
        )
        for pair in observed.later_pairs:
            control, candidate = pair.total
            yield (
                f"As that was a close call, a fresh pair served {candidate.requests:,.0f} and "
                f"{control.requests:,.0f} more."
            )
    elif observed.seconds:
        own, others = (
            max(_work_received(observed, side), 0) / 1000
            for side in (observed.candidate, observed.control)
        )
        yield f"Beyond probes, the candidate received {own:,.0f} kB and the control {others:,.0f}."


def _gaps(observed: Observed) -> Iterator[str]:
    traffic = observed.traffic
    ways = "Export the usual HTTP metrics, log each request's duration, or give --latency-query."
    if traffic is None:
        yield f"No latency or errors were found, so this covers memory and CPU only. {ways}"
    elif not traffic.has_latency:
        yield f"There are no durations in {observed.source}, so latency is not covered. {ways}"
    else:
        figures = traffic.figures(traffic.total.candidate)
        if "p95_ms" not in figures:
            yield f"There is no histogram in {observed.source}, so only the mean latency is known."
        if "errors_percent" not in figures:
            yield f"There are no failures in {observed.source}, so errors are not covered."
        yield (
            f"A real pod gets {_dilution(observed):.2g} times the candidate's traffic. Its CPU was "
            "scaled up by that, but its latency under that load was not seen."
        )
    yield f"Work that did not come in these {span(observed.seconds)} may need more."
