"""Turns a plan into a Job for k6, and finds the plan again in an experiment.

Logged URLs hold tokens and personal data, so the plan travels in Secrets. It is compressed and
divided among as many as it needs.
"""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from kubetrial.errors import InputError
from kubetrial.loads import k6
from kubetrial.loads.model import MOUNT, Load, LoadPod, asset
from kubetrial.loads.replay.planner import FEWEST_REQUESTS, Plan
from kubetrial.loads.scripts import Script
from kubetrial.spec.objects import Object
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.endpoint import HttpEndpoint
from kubetrial.workloads.limits import admissible
from kubetrial.workloads.options import WorkloadOptions

SECRET_TYPE = "kubetrial.dev/replay"

_PARTS = "/replay"
_PART_BYTES = 900 * 1024
_MOST_BYTES = 5 * 2**20
"""In base64 that still fits in an experiment's file."""


def replay_load(
    plan: Plan,
    workload: Workload,
    endpoint: HttpEndpoint,
    options: WorkloadOptions,
    variables: dict[str, str],
) -> Load:
    """`variables` are those that every load gets."""
    name = workload.ref.name
    headers = k6.header_variables(plan.host or endpoint.host, options.header)
    load_pod = pod(endpoint.origin, headers | variables, options.load_image)
    config_map, secrets = load_pod.config_map(name), secrets_of(plan, name)
    job = load_pod.job(config_map)
    _mount(secrets, job["spec"]["template"]["spec"])
    return Load(
        _description(plan),
        admissible(job, workload),
        k6.metrics(options),
        plan.seconds,
        (*secrets, config_map),
    )


def pod(origin: str, variables: dict[str, str], image: str | None = None) -> LoadPod:
    """k6's pod, which first puts the plan together from the folder in `REPLAY_PARTS`."""
    script = Script(Path("replay.js"), {"replay.js": asset("k6-replay.js")})
    ours = {"ORIGIN": origin, "REPLAY_PARTS": _PARTS, "LOAD_PRIVATE": "1"}
    plain = k6.pod(script, variables | ours, image)
    files = {**plain.files, "replay.sh": asset("replay.sh")}
    return replace(plain, command=["sh", f"{MOUNT}/replay.sh"], files=files)


def secrets_of(plan: Plan, workload: str) -> list[Object]:
    """Their names follow from the plan, so that no run can find an older one under them."""
    packed = gzip.compress(plan.model_dump_json(by_alias=True).encode(), 6, mtime=0)
    if len(packed) > _MOST_BYTES:
        raise InputError(
            f"a trial's URLs and bodies take over {_MOST_BYTES >> 20} MiB even when compressed; "
            "give a shorter --duration, or a HAR with smaller bodies"
        )
    prefix = (
        f"kubetrial-{workload[:40].rstrip('.-')}-replay-{hashlib.sha256(packed).hexdigest()[:8]}"
    )
    secrets = []
    for number, start in enumerate(range(0, len(packed), _PART_BYTES)):
        part = base64.b64encode(packed[start : start + _PART_BYTES]).decode()
        secrets.append(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": f"{prefix}-{number}"},
                "type": SECRET_TYPE,
                "data": {f"part-{number}": part},
            }
        )
    return secrets


def plan_in(resources: Iterable[Object]) -> Plan | None:
    """The plan among an experiment's objects. None if there is none that this release can read."""
    parts: dict[str, str] = {}
    for resource in resources:
        if resource.get("type") == SECRET_TYPE:
            parts |= resource["data"]
    packed = b"".join(base64.b64decode(parts[key]) for key in sorted(parts))
    try:
        return Plan.model_validate_json(gzip.decompress(packed))
    except (ValidationError, gzip.BadGzipFile, EOFError):
        return None


def _mount(secrets: Sequence[Object], pod_spec: Object) -> None:
    sources = [{"secret": {"name": secret["metadata"]["name"]}} for secret in secrets]
    pod_spec["volumes"].append({"name": "replay", "projected": {"sources": sources}})
    pod_spec["containers"][0]["volumeMounts"].append({"name": "replay", "mountPath": _PARTS})


def _description(plan: Plan) -> str:
    began = datetime.fromtimestamp(plan.start, UTC)
    rate = f"{plan.rate:,.0f}" if plan.rate >= 10 else f"{plan.rate:.2g}"
    raised = f", raised to {FEWEST_REQUESTS} requests" if plan.is_raised else ""
    return (
        f"a replay of the log's busiest {plan.seconds} s ({began:%Y-%m-%d %H:%M} UTC{raised}), "
        f"with {rate} requests a second and up to {max(plan.per_second):,}"
    )
