"""The program that the demo tunes: `create` a database, `load` rows into it, and `delete` it."""

import json
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

DATABASE = Path(tempfile.gettempdir(), "events.db")
SECONDS = 0.5


def insert(database: sqlite3.Connection, count: int) -> float:
    """Write rows in one transaction, and return the seconds that it took."""
    began = time.perf_counter()
    with database:
        rows = ((random.getrandbits(60), "x" * 100) for _ in range(count))
        database.executemany("INSERT INTO events VALUES (?, ?)", rows)
    return time.perf_counter() - began


def create() -> None:
    with closing(sqlite3.connect(DATABASE)) as database:
        database.execute("CREATE TABLE events (key INTEGER, body TEXT)")
        database.execute("CREATE INDEX by_key ON events (key)")
        insert(database, 20_000)


def load() -> None:
    batch = int(os.environ["ROWS_PER_COMMIT"])
    with closing(sqlite3.connect(DATABASE)) as database:
        database.execute(f"PRAGMA journal_mode = {os.environ['JOURNAL_MODE']}")
        database.execute(f"PRAGMA cache_size = -{int(os.environ['CACHE_KIB'])}")
        spans, end = [], time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            spans.append(insert(database, batch))
    rate, typical = batch * len(spans) / sum(spans), statistics.median(spans)
    print(json.dumps({"rowsPerSecond": rate, "transactionMs": 1000 * typical}))


if __name__ == "__main__":
    {"create": create, "load": load, "delete": DATABASE.unlink}[sys.argv[1]]()
