"""The workloads to tune the optimiser on. No published figure comes from them."""

import numpy as np

from benchmarks.search.queueing import Array, cpu_time, miss_ratio, pick, pressure, queue
from benchmarks.search.workload import Columns, Workload, choice, number, pod


def _proxy(v: Columns) -> tuple[Array, Array]:
    rate = 900 / v["replicas"]
    used = 90 + 0.5 * rate
    return 3 + cpu_time(2.5 * pressure(used, v["memory"]), rate, v["cpu"]), used > v["memory"]


def _workers(v: Columns) -> tuple[Array, Array]:
    rate, used = 160 / v["replicas"], 110 + 55 * v["workers"]
    usable = np.minimum(v["cpu"], 1000 * v["workers"])
    work = 14 * pressure(used, v["memory"]) * pick(v["loop"], sync=1.25, threads=1.1, uv=0.9)
    waiting = pick(v["loop"], sync=1, threads=2, uv=1.5) * v["workers"]
    return queue(cpu_time(work, rate, usable) + 18, rate, waiting), used > v["memory"]


def _cache(v: Columns) -> tuple[Array, Array]:
    stored = v["memory"] * v["fill_percent"] / 100
    used = 60 + stored * pick(v["persistence"], none=1.08, log=1.2, snapshot=1.5)
    skill = pick(v["eviction"], lru=1, lfu=1.4, random=0.6)
    misses = miss_ratio(stored * v["replicas"] * skill, 24000)
    work = 0.25 * pick(v["persistence"], none=1, log=1.4, snapshot=1.1) * (1 + v["replicas"] / 12)
    latency = cpu_time(work, 6000 / v["replicas"], v["cpu"]) + queue(14 * misses, 500, np.array(8))
    return 0.5 + latency, used > v["memory"]


def _inference(v: Columns) -> tuple[Array, Array]:
    rate, size = 120 / v["replicas"], pick(v["precision"], fp32=1, bf16=0.55, int8=0.3)
    used = 300 + size * (1400 + 45 * v["batch"])
    cores = np.minimum(v["cpu"] / 1000, v["threads"])
    speed = cores / (1 + 0.08 * v["threads"]) * pick(v["precision"], fp32=1, bf16=0.8, int8=1.5)
    service = (30 + 9 * v["batch"]) / speed * pressure(used, v["memory"])
    filling = 500 * (v["batch"] - 1) / rate
    return filling + queue(service, rate / v["batch"], np.array(1)), used > v["memory"]


def _index(v: Columns) -> tuple[Array, Array]:
    rate, heap = 150 / v["replicas"], v["memory"] * v["heap_percent"] / 100
    live = 350 + 14 * v["shards"] + v["buffer"] + v["query_cache"]
    misses = miss_ratio(v["memory"] - heap - 200, 9000)
    collection = 1 + 0.4 * live / np.maximum(heap - live, 20)
    merging = 4 / v["refresh"] ** 0.5 + 20 / v["buffer"] ** 0.5
    searching = 9 * miss_ratio(v["query_cache"], 3000) + 0.25 * v["shards"]
    latency = cpu_time((searching + merging) * collection, rate, v["cpu"])
    return latency + 40 * misses / v["shards"] ** 0.3, (heap < live) | (heap + 250 > v["memory"])


def _stream(v: Columns) -> tuple[Array, Array]:
    rate = 2000 / v["reader_replicas"]
    reader_used, broker_used = 140 + 0.9 * v["batch"], 500 + 12 * v["partitions"]
    packing = pick(v["codec"], none=0, lz4=0.15, gzip=0.9)
    sent = pick(v["codec"], none=1, lz4=0.5, gzip=0.35)
    work = (0.9 + 6 / v["batch"] + packing) * pressure(reader_used, v["reader_memory"])
    idle = np.maximum(v["reader_replicas"] / v["partitions"], 1)
    reader = cpu_time(work, rate * idle, v["reader_cpu"]) + 60 * v["batch"] / rate
    broker = cpu_time(0.3 + 0.4 * sent + v["partitions"] / 200, 2000, v["broker_cpu"])
    disk = 14 * sent * miss_ratio(v["broker_memory"] - broker_used, 5000)
    crashed = (reader_used > v["reader_memory"]) | (broker_used > v["broker_memory"])
    return reader + broker + disk, crashed


def _shop(v: Columns) -> tuple[Array, Array]:
    services = {"front_": (4, 110), "cart_": (2, 70), "search_": (9, 420), "pay_": (3, 190)}
    latency, crashed = np.array(4.0), np.array(False)
    for name, (work, resident) in services.items():
        rate = 200 / v[name + "replicas"]
        used, memory = resident + 0.3 * rate, v[name + "memory"]
        latency = latency + cpu_time(work * pressure(used, memory), rate, v[name + "cpu"])
        crashed = crashed | (used > memory)
    return latency, crashed


WORKLOADS = (
    Workload("proxy", pod("", (1500, 100, 4000), (1024, 64, 4096), (10, 1, 20)), _proxy, bound=9),
    Workload(
        "workers",
        (
            *pod("", (2000, 250, 4000), (3072, 256, 6144), (8, 1, 12)),
            number("workers", 8, 1, 32),
            choice("loop", "sync", ("sync", "threads", "uv")),
        ),
        _workers,
        bound=55,
    ),
    Workload(
        "cache",
        (
            *pod("", (2000, 200, 4000), (8192, 512, 16384), (4, 1, 8)),
            number("fill_percent", 50, 30, 95),
            choice("eviction", "lru", ("lru", "lfu", "random")),
            choice("persistence", "snapshot", ("none", "log", "snapshot")),
        ),
        _cache,
        bound=6,
    ),
    Workload(
        "inference",
        (
            *pod("", (6000, 500, 8000), (8192, 512, 16384), (6, 1, 10)),
            number("batch", 2, 1, 32),
            number("threads", 8, 1, 16),
            choice("precision", "fp32", ("fp32", "bf16", "int8")),
        ),
        _inference,
        bound=90,
    ),
    Workload(
        "index",
        (
            *pod("", (4000, 500, 8000), (12288, 1024, 16384), (5, 1, 9)),
            number("heap_percent", 50, 20, 85),
            number("shards", 5, 1, 30),
            number("buffer", 256, 16, 1024),
            number("query_cache", 256, 16, 2048),
            number("refresh", 1, 1, 60),
        ),
        _index,
        bound=36,
    ),
    Workload(
        "stream",
        (
            *pod("reader_", (1500, 200, 3000), (1024, 128, 4096), (8, 1, 16)),
            *pod("broker_", (4000, 500, 6000), (8192, 512, 12288)),
            number("batch", 16, 1, 500),
            number("partitions", 12, 1, 64),
            choice("codec", "none", ("none", "lz4", "gzip")),
        ),
        _stream,
        bound=14,
    ),
    Workload(
        "shop",
        (
            *pod("front_", (1000, 200, 2000), (1024, 64, 2048), (4, 1, 8)),
            *pod("cart_", (1000, 100, 2000), (512, 64, 1024), (3, 1, 6)),
            *pod("search_", (2000, 400, 4000), (2048, 256, 4096), (5, 1, 10)),
            *pod("pay_", (1000, 200, 2000), (1024, 128, 2048), (3, 1, 6)),
        ),
        _shop,
        bound=42,
    ),
)
