"""The workloads behind the published figures. Do not tune the optimiser on them."""

import numpy as np

from benchmarks.search.queueing import Array, cpu_time, miss_ratio, pick, pressure, queue
from benchmarks.search.workload import Columns, Workload, choice, number, pod


def _web(v: Columns) -> tuple[Array, Array]:
    rate = 300 / v["replicas"]
    used = 170 + 0.6 * rate
    return 8 + cpu_time(9 * pressure(used, v["memory"]), rate, v["cpu"]), used > v["memory"]


def _jvm(v: Columns) -> tuple[Array, Array]:
    rate, heap = 400 / v["replicas"], v["memory"] * v["heap_percent"] / 100
    live = 130 + 0.3 * rate
    native = 90 + heap * pick(v["gc"], serial=0.02, parallel=0.05, g1=0.12, z=0.2)
    churn = live / np.maximum(heap - live, 10)
    work = 6 * (1 + churn * pick(v["gc"], serial=0.3, parallel=0.35, g1=0.5, z=0.9))
    collectors = np.where(v["gc"] == "serial", 1, np.maximum(v["cpu"] / 1000, 1))
    pause = pick(v["gc"], serial=45, parallel=36, g1=12, z=1) * (heap / 1024) ** 0.5 / collectors
    return 5 + cpu_time(work, rate, v["cpu"]) + pause, (heap < 1.1 * live) | (
        heap + native > v["memory"]
    )


def _postgres(v: Columns) -> tuple[Array, Array]:
    used = 120 + v["shared_buffers"] + v["connections"] * (2 + 0.25 * v["work_mem"])
    misses = miss_ratio(v["shared_buffers"] + 0.4 * np.maximum(v["memory"] - used, 0), 6000)
    spill = np.exp(-v["work_mem"] / 12)
    checkpoints = (512 / v["max_wal_size"]) ** 0.5
    compression = pick(v["wal_compression"], off=0, lz4=0.1, pglz=0.45)
    written = pick(v["wal_compression"], off=1, lz4=0.6, pglz=0.55)
    work = (2.2 + spill + misses + compression) * (1 + v["connections"] / 300)
    disk = queue(5 * misses + 3 * spill + 2 * checkpoints * written, 400, np.array(4))
    return queue(cpu_time(work, 400, v["cpu"]) + disk, 400, v["connections"]), used > v["memory"]


def _three_tier(v: Columns) -> tuple[Array, Array]:
    web_rate, api_rate = 300 / v["web_replicas"], 300 / v["api_replicas"]
    web_used, api_used = 50 + 0.15 * web_rate, 130 + 3 * v["api_threads"]
    connections = v["api_threads"] * v["api_replicas"]
    db_used = 200 + 0.8 * connections
    misses = miss_ratio(v["db_memory"] - db_used, 4000)
    db = cpu_time((2 + misses) * (1 + connections / 400), 300, v["db_cpu"]) + 25 * misses
    api = cpu_time(8 * pressure(api_used, v["api_memory"]), api_rate, v["api_cpu"])
    web = cpu_time(2.0, web_rate, v["web_cpu"])
    crashed = (
        (web_used > v["web_memory"]) | (api_used > v["api_memory"]) | (db_used > v["db_memory"])
    )
    return web + queue(api + db, api_rate, v["api_threads"]), crashed


WORKLOADS = (
    Workload("web", pod("", (2000, 200, 4000), (2048, 128, 4096), (8, 1, 16)), _web, bound=30),
    Workload(
        "jvm",
        (
            *pod("", (3000, 400, 4000), (4096, 384, 8192), (6, 1, 12)),
            number("heap_percent", 50, 25, 95),
            choice("gc", "g1", ("serial", "parallel", "g1", "z")),
        ),
        _jvm,
        bound=30,
    ),
    Workload(
        "postgres",
        (
            *pod("", (6000, 1000, 8000), (12288, 1024, 16384)),
            number("shared_buffers", 3072, 128, 8192),
            number("work_mem", 16, 1, 128),
            number("connections", 100, 10, 300),
            number("max_wal_size", 1024, 256, 8192),
            choice("wal_compression", "off", ("off", "lz4", "pglz")),
        ),
        _postgres,
        bound=12,
    ),
    Workload(
        "three-tier",
        (
            *pod("web_", (1000, 200, 2000), (512, 64, 1024), (3, 1, 6)),
            *pod("api_", (2000, 400, 4000), (2048, 256, 4096), (6, 1, 12)),
            number("api_threads", 32, 4, 128),
            *pod("db_", (3000, 500, 4000), (6144, 384, 8192)),
        ),
        _three_tier,
        bound=45,
    ),
)
