"""How often a canary passes a harmful change, and how often a sound one, on simulated traffic.

    python -m benchmarks.canary [CANARIES [SEED]]

Each canary lasts an hour, or up to three if it is a close call, and goes through the product's own
guard, windows and judgement. Only the pods are simulated. They differ by luck, get uneven shares of
a rate that swings and bursts, and suffer noise and outages, some together and some alone.
"""

import math
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kubetrial.delivery.canary.guard import Harm, Strain, harm_in_counters, usage_between
from kubetrial.delivery.canary.judgement import Observed, Outcome, judge
from kubetrial.delivery.canary.traffic import MOST_PAIRS, Tally, Traffic, Window
from kubetrial.kube.usage.cgroup import Sample
from kubetrial.spec.objects import Object
from kubetrial.spec.usage import MIB

Values = NDArray[np.float64]

STEP_SECONDS, STEPS = 10, 360
COARSE_BUCKETS = (5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000, math.inf)
"""OpenTelemetry's, in milliseconds."""
FINE_BUCKETS = (*(1.15**power for power in range(72)), math.inf)
HARMS = ("slower", "slow tail", "stalls", "errors", "leak", "short of CPU")


@dataclass(frozen=True)
class Effect:
    """What a change does to a pod. The default is nothing."""

    slowdown: float = 1
    slow_share: float = 0
    """Of the requests, which take five times as long."""
    stalled_share: float = 0
    """Of the time, in which all requests take three times as long."""
    more_errors: float = 0
    leak_mib_an_hour: float = 0
    cpu_limit: int = 400
    """A real pod uses 200m."""


def effect_of(kind: str, random: np.random.Generator, replicas: int) -> Effect:
    """The bounds are 20% more latency and 0.1 points more errors. Every harm is beyond them."""
    sound = Effect(slowdown=random.uniform(0.97, 1.05))
    effects = {
        "sound": sound,
        "slower": Effect(slowdown=random.uniform(1.3, 2)),
        "slow tail": Effect(slow_share=random.uniform(0.08, 0.15)),
        "stalls": Effect(stalled_share=random.uniform(0.15, 0.3)),
        "errors": Effect(more_errors=random.uniform(0.003, 0.02)),
        "leak": replace(sound, leak_mib_an_hour=random.uniform(15, 100)),
        # Enough for the canary's share of the traffic, but not for a real pod's.
        "short of CPU": replace(
            sound, cpu_limit=round(200 * random.uniform(replicas / (replicas + 2), 1))
        ),
    }
    return effects[kind]


@dataclass(frozen=True)
class Service:
    """What both pods have in common, with a value for each step where it varies."""

    replicas: int
    requests: Values
    """How many a pod gets on average."""
    median_ms: Values
    spread: float
    error_rates: Values
    buckets: tuple[float, ...]


def service_of(random: np.random.Generator) -> Service:
    wave = 1 + 0.5 * np.sin(np.linspace(0, random.uniform(2, 12), STEPS) + random.uniform(0, 6))
    bursts = np.where(random.random(STEPS) < 0.03, 4, 1)
    outages = np.where(random.random(STEPS) < 0.003, 0.1, 0)
    return Service(
        replicas=int(random.integers(2, 12)),
        requests=STEP_SECONDS * _log_uniform(random, 1, 50) * wave * bursts,
        median_ms=_log_uniform(random, 5, 300) * _drift(random, 0.15),
        spread=random.uniform(0.3, 1),
        error_rates=outages + (random.uniform(0, 0.001) if random.random() < 0.4 else 0),
        buckets=COARSE_BUCKETS if random.random() < 0.5 else FINE_BUCKETS,
    )


def served(service: Service, effect: Effect, random: np.random.Generator) -> list[Tally]:
    """What one pod served in each step."""
    share = random.lognormal(0, 0.15) * _drift(random, 0.2)
    counts = random.poisson(service.requests * share)
    hiccups = np.where(random.random(STEPS) < 0.01 + effect.stalled_share, 3, 1)
    luck = random.lognormal(0, 0.03) * _drift(random, 0.05)
    medians = service.median_ms * luck * hiccups * effect.slowdown
    failures = random.binomial(counts, service.error_rates + effect.more_errors)
    tallies = []
    for count, median, failed in zip(counts.tolist(), medians, failures.tolist(), strict=True):
        latencies = median * random.lognormal(0, service.spread, count)
        latencies[random.random(count) < effect.slow_share] *= 5
        places = np.searchsorted(service.buckets, latencies)
        in_each = np.bincount(places, minlength=len(service.buckets)).tolist()
        buckets = dict(zip(service.buckets, in_each, strict=True))
        tallies.append(Tally(count, failed, count, float(latencies.sum()), buckets))
    return tallies


def counters(
    service: Service, effect: Effect, tallies: list[Tally], random: np.random.Generator
) -> list[Sample]:
    """The pod's memory warms up and then saws, and its CPU follows its requests."""
    millicores = 200 * service.replicas / (service.replicas + 2)
    cpu_seconds_each = millicores / 1000 * STEP_SECONDS / float(service.requests.mean())
    samples, requests = [], 0.0
    for step, tally in enumerate(tallies):
        requests += tally.requests
        mib = 100 - 40 * math.exp(-step / 20) + random.uniform(0, 10)
        mib += effect.leak_mib_an_hour * step / STEPS
        seconds, used = step * STEP_SECONDS, int(mib * MIB)
        cpu, received = requests * cpu_seconds_each, int(300 * requests)
        samples.append(Sample(seconds, seconds, cpu, 0, 0, used, 0, 0, received=received))
    return samples


def run_canary(kind: str, random: np.random.Generator) -> Outcome:
    service = service_of(random)
    effect = effect_of(kind, random, service.replicas)
    observed = try_a_pair(service, effect, random)
    for _ in range(MOST_PAIRS - 1):
        if judge(observed).is_close_call:
            observed = observed.followed_by(try_a_pair(service, effect, random))
    return judge(observed).outcome


def try_a_pair(service: Service, effect: Effect, random: np.random.Generator) -> Observed:
    today, proposed = _container(1000, 512), _container(effect.cpu_limit, 192)
    control, candidate = served(service, Effect(), random), served(service, effect, random)
    control_samples = counters(service, Effect(), control, random)
    samples = counters(service, effect, candidate, random)

    traffic, total, strain, harm = Traffic(max_slowdown=20), Window(), Strain(), None
    for step in range(STEPS):
        total = total.plus(Window(control[step], candidate[step]))
        traffic.record(total)
        strain.include(today, control_samples[: step + 1])
        harm = harm_in_counters("candidate", proposed, samples[: step + 1], strain, ready_at=0)
        if worse := traffic.clearly_worse():
            harm = Harm("latency", "candidate", str(worse))
        if harm:
            break
    seconds = STEPS * STEP_SECONDS
    return Observed(
        today={"containers": [today]},
        proposed={"containers": [proposed]},
        replicas=service.replicas,
        seconds=seconds,
        harm=harm,
        control={"app": usage_between(control_samples, 0, seconds)},
        candidate={"app": usage_between(samples, 0, seconds)},
        traffic=traffic,
    )


def outcomes(canaries: int, seed: int) -> dict[str, Counter[Outcome]]:
    """Of that many sound changes, and as many harmful ones, by their kind."""
    counts: dict[str, Counter[Outcome]] = {kind: Counter() for kind in ("sound", *HARMS)}
    for number in range(canaries):
        for index, kind in enumerate(("sound", HARMS[number % len(HARMS)])):
            counts[kind][run_canary(kind, np.random.default_rng([seed, number, index]))] += 1
    return counts


def _container(cpu_limit: int, mib: int) -> Object:
    return {"name": "app", "resources": {"limits": {"cpu": f"{cpu_limit}m", "memory": f"{mib}Mi"}}}


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _drift(random: np.random.Generator, size: float) -> Values:
    """A factor around 1 that wanders, and remembers where it was for about two minutes."""
    logs = [random.normal(0, size)]
    for shock in random.normal(0, size * math.sqrt(1 - 0.92**2), STEPS - 1):
        logs.append(0.92 * logs[-1] + shock)
    return np.exp(logs)


def main(canaries: int = 200, seed: int = 0) -> None:
    columns: tuple[Outcome, ...] = ("holds", "could not be proven", "does not hold")
    print(f"| change | {' | '.join(columns)} |\n|---|---|---|---|")
    for kind, counts in outcomes(canaries, seed).items():
        print(f"| {kind} | {' | '.join(str(counts[column]) for column in columns)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
