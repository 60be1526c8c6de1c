"""Scheduler files, and experiments whose trials leave a trace."""

import json
from pathlib import Path

import yaml

from tests.support import manifests as m


def scheduler(workers=(), *wrappers, redis=None, **simple):
    """`wrappers` are (variant, fields), outermost first."""
    stores = [{"name": "ours", "kubetrial": {}}] * any(k == "cache_lookup" for k, _ in wrappers)
    if redis:
        stores.append({"name": "shared", "redis_store": {"addresses": [redis.url]}})
        simple["experimental_backend"] = {"redis": {"redis_store": "shared"}}
    simple["supported_platform_properties"] = simple.pop("types", {})
    variant = {"simple": simple}
    for kind, fields in reversed(wrappers):
        variant = {kind: fields | {"scheduler": variant}}
    return {"schedulers": [{"name": "main", **variant}], "workers": list(workers), "stores": stores}


CACHE = ("cache_lookup", {"ac_store": "ours"})


def worker(name, **properties):
    return {"name": name, "properties": properties}


def traced(log, sizes, *, then="true", properties=None, priority=0, **spec):
    """Each trial writes `+SIZE` when it starts, and `-SIZE` when it ends."""
    script = f"echo +$SIZE >> {log}; {then}; echo -$SIZE >> {log}; echo size=$SIZE"
    placement = {"properties": properties or {}, "priority": priority}
    return m.local_experiment(script, sizes, placement=placement, **spec)


def started(log):
    return [int(line) for line in log.read_text().split() if line[0] == "+"] if log.exists() else []


def peak(log):
    """The most that the sizes of the running trials have added up to."""
    total = highest = 0
    for line in log.read_text().split():
        total += int(line)
        highest = max(highest, total)
    return highest


def merged(path, **kubeconfigs):
    """A kubeconfig with a context for each of these files. The first is the current one."""
    config = {"apiVersion": "v1", "kind": "Config", "current-context": next(iter(kubeconfigs))}
    for name, file in kubeconfigs.items():
        own = yaml.safe_load(Path(file).read_text())
        own["contexts"][0]["context"] = {"cluster": name, "user": name}
        for section in ("contexts", "clusters", "users"):
            config.setdefault(section, []).append(own[section][0] | {"name": name})
    path.write_text(json.dumps(config))
    return str(path)
