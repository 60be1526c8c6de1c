"""Picks the load that the options ask for, and makes sure that it goes to the workload."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.loads import job, k6, locust
from kubetrial.loads.model import Load, LoadPod
from kubetrial.loads.scripts import Script, hosts_in, read_script
from kubetrial.redaction import redact
from kubetrial.trials.cluster.copies.network import host_names
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.endpoint import HttpEndpoint
from kubetrial.workloads.limits import admissible
from kubetrial.workloads.options import WorkloadOptions

DEFAULT_RATE = 20
DEFAULT_SECONDS = 30
_SECONDS_WITH_HPA = 120  # an HPA looks every 15 s, at figures that are up to a minute old
_LONGEST_WARM_UP = 20


def choose_load(
    found: Workload, endpoint: HttpEndpoint | None, options: WorkloadOptions, *, autoscaled: bool
) -> Load | None:
    """None if no load is given, and the workload has no HTTP port to send requests to."""
    variables = options.variables
    if options.headroom:
        own = variables.get("LOAD_PERCENT", "")
        percent = int(own) if own.isdecimal() else 100
        variables["LOAD_PERCENT"] = f"{percent * (1 + options.headroom / 100):.0f}"
    if options.job:
        given = {"DURATION": options.duration, "RATE": options.rate}
        return job.load(options.job, {n: str(v) for n, v in given.items() if v} | variables)

    seconds = options.duration
    if not options.k6:  # a k6 script has a length of its own
        seconds = seconds or (_SECONDS_WITH_HPA if autoscaled else DEFAULT_SECONDS)
    variables |= {"LOAD_SECONDS": str(seconds)} if seconds else {}
    variables.setdefault("WARM_UP_SECONDS", str(min(seconds or DEFAULT_SECONDS, _LONGEST_WARM_UP)))
    if options.k6:
        script = read_script(options.k6, k6.MODULES)
        warnings = list(_host_warnings(options.k6, script, found, endpoint, variables))
        return _load(
            found, k6.pod(script, variables), k6.METRICS, Path(options.k6).name, seconds, warnings
        )
    if endpoint is None:
        if options.locust:
            raise InputError(f"{found.ref} has no HTTP port for Locust; name one with --service")
        return None
    if options.locust:
        script = read_script(options.locust, locust.MODULES, locust.imports)
        variables = {"LOCUST_HOST": endpoint.origin} | variables
        warnings = list(_host_warnings(options.locust, script, found, endpoint, variables))
        pod = locust.pod(script, variables)
        what = f"{pod.variables['LOCUST_USERS']} users of {Path(options.locust).name}"
        return _load(found, pod, locust.METRICS, what, seconds, warnings)

    script, described = k6.request(endpoint, options)
    rate = options.rate or DEFAULT_RATE
    described |= {"RATE": str(rate), "SHAPE": "peak" if autoscaled else "steady"}
    what = f"{'up to ' * autoscaled}{rate} requests a second to {redact(endpoint.url)}"
    what += " (only a health check)" * endpoint.is_health_check
    trivial = "only a health check is loaded, which says little of real work; give --k6 or --path"
    pod = k6.pod(script, described | variables)
    return _load(found, pod, k6.METRICS, what, seconds, [trivial] * endpoint.is_health_check)


def _load(
    found: Workload,
    pod: LoadPod,
    metrics: tuple[str, ...],
    description: str,
    seconds: int | None,
    warnings: list[str],
) -> Load:
    config_map = pod.config_map(found.ref.name)
    job_spec = admissible(pod.job(config_map), found)
    return Load(description, job_spec, metrics, seconds, (config_map,), (*warnings,))


def _host_warnings(
    name: str,
    script: Script,
    found: Workload,
    endpoint: HttpEndpoint | None,
    variables: Mapping[str, str],
) -> Iterator[str]:
    """A load that goes only to other hosts would hit production, and measure nothing of ours.

    URLs in variables are taken to replace the script's own, which are mostly their defaults.
    """
    services = [service["metadata"]["name"] for service in found.services]
    services += [endpoint.name] if endpoint else []
    ours = {host for service in services for host in host_names(service, found.ref.namespace)}
    words = {word for value in variables.values() for word in re.split(r"[/:@]", value)}
    given = hosts_in(" ".join(variables.values()))
    if not (others := ", ".join(sorted((script.hosts | given) - ours))):
        return
    if not ((given or script.hosts) | words) & ours:
        example = endpoint.origin if endpoint else "its Service"
        raise InputError(
            f"{name} sends its load to {others}, which does not lead to {found.ref}; "
            f"have it use {example}, or pass that in the variable that it reads, with --env"
        )
    yield f"{name} also names {others}; requests there reach the real thing"
