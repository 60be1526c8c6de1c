"""Reading a long access log and planning its load, against limits of 120 s and 300 MB.

Run it as `python -m benchmarks.replay [--lines N] [FORMAT...]`. Each log is a gzipped week, a
little out of order, with a million products, articles with names of their own, probes and scanners.
The time is the CPU time of a new process, and the memory its peak.
"""

import argparse
import gzip
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

from tests.loads.replay.logs import START, WRITERS, Hit

_WEEK = 7 * 86_400
_READ_AND_PLAN = """
import sys
from kubetrial.loads.replay.destination import Destination, only_for
from kubetrial.loads.replay.logs import entries_in_files
from kubetrial.loads.replay.planner import plan_replay
from kubetrial.loads.replay.traffic import summarize

entries = only_for(Destination("shop", ["web"]), entries_in_files(sys.argv[1:]))
print(plan_replay(summarize(entries)).account)
"""


def hits(lines: int) -> Iterator[Hit]:
    """They come as often as ten million in a week do, however many there are."""
    chance = random.Random(0)
    for number in range(lines):
        time, kind = START + number * _WEEK / 10**7 + chance.uniform(0, 5), chance.random()
        hit = Hit(time, size=chance.randrange(50_000), milliseconds=chance.randrange(300))
        if kind < 0.6:
            yield hit._replace(target=f"/api/v1/products/{chance.randrange(10**6)}")
        elif kind < 0.75:
            yield hit._replace(target=f"/search?q={chance.getrandbits(64):x}")
        elif kind < 0.85:
            yield hit._replace(target=f"/blog/{''.join(chance.choices(ascii_lowercase, k=9))}")
        elif kind < 0.93:
            yield hit._replace(method="POST", target="/api/v1/orders", status=201)
        elif kind < 0.98:
            yield hit._replace(target="/healthz", agent="kube-probe/1.34")
        else:
            yield hit._replace(target=f"/{chance.getrandbits(32):x}.php", status=404)


def measure(name: str, lines: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "access.log.gz")
        with gzip.open(path, "wt", compresslevel=1) as file:
            file.writelines(f"{WRITERS[name].line(hit)}\n" for hit in hits(lines))
        process = subprocess.Popen([sys.executable, "-c", _READ_AND_PLAN, path])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name}: the log was not read")
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{name}: {lines:,} lines in {seconds:.1f} s and {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["combined", "ingress-nginx", "istio-json"])
    parser.add_argument("--lines", type=int, default=10**7)
    arguments = parser.parse_args()
    for name in arguments.formats:
        measure(name, arguments.lines)


if __name__ == "__main__":
    main()
