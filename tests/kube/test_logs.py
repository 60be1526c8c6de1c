"""Keeping the end of a log."""

import random

from kubetrial.kube.logs import Tail


def test_a_tail_is_the_whole_lines_that_fit_however_the_stream_is_cut():
    rng = random.Random(0)
    for _ in range(300):
        lines = [b"x" * rng.randrange(9) + b"\n" for _ in range(rng.randrange(30))]
        tail, stream = Tail(limit=50), b"".join(lines)
        while stream:
            cut = rng.randint(1, 80)
            tail.add(stream[:cut])
            stream = stream[cut:]
        fitting = next(n for n in range(len(lines) + 1) if len(b"".join(lines[n:])) <= 50)

        assert tail.content() == b"".join(lines[fitting:])
        assert tail.overflowed == (fitting > 0)
