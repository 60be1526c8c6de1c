"""Picks the load that the options ask for, and refuses one that could prove nothing."""

from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.loads import job, k6, k6_files, locust, locust_files
from kubetrial.loads.metrics import DraftMetric
from kubetrial.loads.model import SECONDS_WITH_HPA, Load, LoadPod, warm_up_seconds
from kubetrial.loads.replay.load import replay_load
from kubetrial.loads.replay.planner import Plan
from kubetrial.loads.scripts import Script
from kubetrial.redaction import redact
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.endpoint import HttpEndpoint
from kubetrial.workloads.limits import admissible
from kubetrial.workloads.options import WorkloadOptions

DEFAULT_RATE = 20
DEFAULT_SECONDS = 30
_WAYS_TO_A_LOAD = (
    "give an access log with --replay, a request that does real work with --path, a script with "
    "--k6 or --locust, or your own Job with --job"
)


def choose_load(
    workload: Workload,
    endpoint: HttpEndpoint | None,
    options: WorkloadOptions,
    *,
    autoscaled: bool,
    replay: Plan | None = None,
) -> Load | None:
    """None if no load is given, and the workload has no HTTP port to send requests to."""
    variables = options.variables
    if options.headroom:
        variables["LOAD_PERCENT"] = f"{options.load_percent * (1 + options.headroom / 100):.0f}"
    if options.job:
        given = {"DURATION": options.duration, "RATE": options.rate}
        return job.load(options, {n: str(v) for n, v in given.items() if v} | variables)

    seconds = replay.seconds if replay else options.duration
    if not options.k6:  # a k6 script has a length of its own
        seconds = seconds or (SECONDS_WITH_HPA if autoscaled else DEFAULT_SECONDS)
    variables |= {"LOAD_SECONDS": str(seconds)} if seconds else {}
    warm_up = warm_up_seconds(variables, seconds or DEFAULT_SECONDS)
    variables.setdefault("WARM_UP_SECONDS", str(warm_up))
    image = options.load_image
    if options.k6:
        script = k6_files.read_script(options.k6, variables, own_image=bool(image))
        pod, what = k6.pod(script, variables, image), Path(options.k6).name
        return _load(workload, pod, k6.metrics(options), what, seconds, script)
    if endpoint is None:
        if options.locust:
            raise InputError(f"{workload.ref} has no HTTP port for Locust; name one with --service")
        return None
    if options.locust:
        variables = {"LOCUST_HOST": endpoint.origin} | variables
        locustfile = locust_files.read_script(options.locust, variables, own_image=bool(image))
        pod = locust.pod(locustfile.script, variables, image)
        users = "the shape" if locustfile.has_shape else f"{pod.variables['LOCUST_USERS']} users"
        what = f"{users} of {Path(options.locust).name}"
        return _load(workload, pod, locust.metrics(options), what, seconds, locustfile.script)
    if replay:
        return replay_load(replay, workload, endpoint, options, variables)

    _refuse_idle_requests(workload, endpoint, options)
    script, described = k6.request(endpoint, options)
    rate = options.rate or DEFAULT_RATE
    described |= {"RATE": str(rate), "SHAPE": "peak" if autoscaled else "steady"}
    what = f"{rate} requests a second to {redact(endpoint.url)}"
    pod = k6.pod(script, described | variables, image)
    return _load(
        workload, pod, k6.metrics(options), f"up to {what}" if autoscaled else what, seconds
    )


def _refuse_idle_requests(
    workload: Workload, endpoint: HttpEndpoint, options: WorkloadOptions
) -> None:
    """Any settings bear a health check, including those that the first real request would kill."""
    if options.path is None:
        raise InputError(
            f"no load is given for {workload.ref}, and a guess such as its health check would "
            f"prove nothing; {_WAYS_TO_A_LOAD}"
        )
    if endpoint.is_health_check:
        raise InputError(
            f"{options.path} is a health check of {workload.ref}, which proves nothing about its "
            f"real work; {_WAYS_TO_A_LOAD}"
        )


def _load(
    workload: Workload,
    pod: LoadPod,
    metrics: tuple[DraftMetric, ...],
    description: str,
    seconds: int | None,
    script: Script | None = None,
) -> Load:
    """`script` is the user's own, if the load has one."""
    config_map = pod.config_map(workload.ref.name)
    job_spec = admissible(pod.job(config_map), workload)
    files = tuple(sorted(script.files)) if script else ()
    return Load(description, job_spec, metrics, seconds, (config_map,), files=files)
