"""Simulated runs: harm that the overall figures miss is found, and chance is not taken for harm."""

import random
from collections import Counter, defaultdict

import pytest

from kubetrial.metrics.load_comparison import slow_routes, slow_tail, unlike_answers
from kubetrial.spec.load_report import Answer, LoadReport, LoadWindow, Route, Slowdown

ROUTE, TAIL = Slowdown(), Slowdown(percent=100, milliseconds=20)
CHECKS = 200


def run(requests):
    """A report of requests, each of which is its second, its route and its milliseconds."""
    routes, seconds = defaultdict(Counter), defaultdict(Counter)
    for second, name, milliseconds in requests:
        routes[name][float(f"{milliseconds:.2g}")] += 1
        seconds[second][milliseconds] += 1
    return LoadReport(
        routes={
            n: Route(requests=c.total(), latencies=tuple(c.items())) for n, c in routes.items()
        },
        windows=[LoadWindow(start=n, latencies=tuple(c.items())) for n, c in seconds.items()],
    )


def proof_finds(compare, allowed, today, proposed):
    """Whether any of a proof's three looks reports something. The two take turns."""
    baseline, runs = [], []
    for _ in range(3):
        baseline.append(run(today()))
        runs.append(run(proposed()))
        if compare(runs, baseline, allowed):
            return True
    return False


def shop(rng, export, *, rate=20, seconds=30):
    """Pages take a second, and 3% of the requests are exports."""
    for number in range(rate * seconds):
        is_export = number % 33 == 16
        latency = export if is_export else 1000
        yield (
            number // rate,
            "/export" if is_export else "/page",
            latency * rng.lognormvariate(0, 0.15),
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("export", "size"), [(2000, {"rate": 10, "seconds": 5}), (900, {})], ids=["short", "usual"]
)
def test_a_starved_route_with_three_percent_of_the_requests_is_found(export, size):
    rng = random.Random(1)

    found = [
        proof_finds(
            slow_routes, ROUTE, lambda: shop(rng, 400, **size), lambda: shop(rng, export, **size)
        )
        for _ in range(50)
    ]

    assert all(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "latency",
    [
        lambda rng: 100 * rng.lognormvariate(0, 0.2),
        lambda rng: 100 * rng.lognormvariate(0, 1.2),
        lambda rng: rng.choice([4, 200]) * rng.lognormvariate(0, 0.1),
        lambda rng: 20 * rng.paretovariate(1.2),
    ],
    ids=["steady", "spread", "cached by turns", "heavy tail"],
)
def test_sound_routes_with_few_requests_do_not_fail_by_chance(latency):
    rng = random.Random(2)

    def load(slowdown):
        counts = enumerate([1, 1, 1, 2, 2, 2, 3, 3, 5, 8, 20])
        return [(0, f"/{n}", slowdown * latency(rng)) for n, count in counts for _ in range(count)]

    failed = sum(
        proof_finds(slow_routes, ROUTE, lambda: load(1), lambda: load(1.2)) for _ in range(CHECKS)
    )

    assert failed <= CHECKS / 50


def test_rare_routes_beside_each_other_are_judged_together():
    def users(names, milliseconds):
        return [run((0, f"GET /users/{name}", milliseconds) for name in names)]

    assert slow_routes(users("abcdef", 900), users("ghijkl", 100), ROUTE) == [
        "GET /users/... takes 900 ms, against the baseline's 100 ms"
    ]


@pytest.mark.parametrize(
    ("allowed", "is_slow"),
    [
        (ROUTE, True),
        (Slowdown(percent=300), False),
        (Slowdown(milliseconds=30), False),
        (Slowdown(up_to_milliseconds=40), False),
    ],
)
def test_the_widest_allowance_counts(allowed, is_slow):
    today, proposed = (run([(0, "/", milliseconds)] * 100) for milliseconds in (10, 30))

    assert bool(slow_routes([proposed], [today], allowed)) == is_slow


def steady(rng, delay):
    """600 requests, of which `delay` may hold some up."""
    return [(n // 20, "/", 10 * rng.lognormvariate(0, 0.5) + delay(n)) for n in range(600)]


def test_pauses_that_leave_the_p95_alone_break_the_tail():
    rng = random.Random(3)

    def paused():
        return steady(rng, lambda _: 400 * (rng.random() < 0.03))

    found = [
        proof_finds(slow_tail, TAIL, lambda: steady(rng, lambda _: 0), paused) for _ in range(30)
    ]

    assert all(found)


def test_one_hiccup_of_the_node_does_not_break_the_tail():
    rng = random.Random(4)

    def with_hiccup():
        start = rng.randrange(570)
        return run(steady(rng, lambda number: 800 * (start <= number < start + 25)))

    for _ in range(50):
        assert not slow_tail([with_hiccup()], [run(steady(rng, lambda _: 0))], TAIL)


def answering(*answers, **fields):
    """Each answer is its count, and how it differs from the usual one."""
    usual = {"status": 200, "media_type": "application/json", "shape": "{data}", "size": 9}
    kinds = [Answer(count=count, **usual | changes) for count, changes in answers if count]
    route = Route(requests=sum(kind.count for kind in kinds), answers=kinds)
    return [LoadReport(routes={"GET /work": route}, **fields)]


@pytest.mark.parametrize(
    "unlike",
    [
        {"shape": "{error:overloaded}"},
        {"shape": "", "media_type": "text/html", "size": 13},
        {"size": 4},
        {"status": 202},
        {"redirect": "/busy"},
    ],
)
@pytest.mark.parametrize("on_baseline", [0, 1])
def test_answers_that_the_baseline_hardly_gave_are_unlike(unlike, on_baseline):
    baseline = answering((600, {}), (on_baseline, unlike))

    (found,) = unlike_answers(answering((582, {}), (18, unlike)), baseline)

    assert found.startswith("3% of the answers of GET /work are status")


@pytest.mark.parametrize("alike", [{"size": 8}, {"size": 14, "shape": ""}, {"size": None}])
def test_a_body_that_grew_or_shrank_a_little_is_alike(alike):
    assert not unlike_answers(answering((600, alike)), answering((600, {})))


def test_answers_that_vary_anyway_do_not_fail_by_chance():
    rng = random.Random(5)

    def varied():
        shapes = rng.choices(
            range(12), [2**-rank for rank in range(12)], k=rng.choice([3, 40, 600])
        )
        return answering(*((n, {"shape": str(shape)}) for shape, n in Counter(shapes).items()))

    assert sum(bool(unlike_answers(varied(), varied())) for _ in range(CHECKS)) <= CHECKS / 100


def test_a_new_failure_does_not_hide_behind_one_that_the_baseline_has():
    old = {"check 'has a picture'": 60}
    runs = answering((600, {}), failures=old | {"TypeError at load.js:4": 30})

    assert unlike_answers(runs, answering((600, {}), failures=old)) == [
        "TypeError at load.js:4 came 30 times, against the baseline's 0"
    ]


def test_a_rare_route_that_fails_again_is_broken():
    def with_export(failed):
        routes = {"/page": Route(requests=2000), "/export": Route(requests=1, failed=failed)}
        return LoadReport(routes=routes, failures={"status 500": 1} if failed else {})

    assert not unlike_answers([with_export(1)], [with_export(0)])
    assert unlike_answers([with_export(1)] * 2, [with_export(0)]) == [
        "/export failed 2 of 2 times, and never on the baseline"
    ]
