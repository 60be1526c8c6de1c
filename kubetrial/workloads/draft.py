"""Puts the choices together as the text of an experiment, with notes on those to check."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files

import yaml
from jinja2 import Environment, StrictUndefined

from kubetrial.kube.client.connection import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.status.workloads import desired_pods, obstacle
from kubetrial.objects import Object, dig
from kubetrial.objects.selector import as_text
from kubetrial.workloads import containers, scaling, sizing
from kubetrial.workloads.discovery import Workload, discover, workload_named
from kubetrial.workloads.endpoint import HttpEndpoint, endpoint_of
from kubetrial.workloads.load import Load, load_on
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.probe import ProbeResult, try_out
from kubetrial.workloads.sizing import Size


@dataclass(frozen=True)
class Draft:
    text: str
    summary: str
    warnings: list[str]


def draft(
    workload: str, namespace: str | None, context: str | None, options: WorkloadOptions
) -> Draft:
    config = Kubeconfig.load(context)
    ref = workload_named(workload, namespace or config.namespace)
    with connected(config) as api:
        found = discover(api, ref)
        endpoint = endpoint_of(found, containers.main_container(found, options.container), options)
        answer = try_out(api, ref.namespace, endpoint) if endpoint else ProbeResult()
    return compose(found, endpoint, answer, options)


def compose(
    found: Workload, endpoint: HttpEndpoint | None, answer: ProbeResult, options: WorkloadOptions
) -> Draft:
    container = containers.main_container(found, options.container)
    resources = containers.resources_of(found, container)
    others, heap = (
        containers.other_containers(found, container),
        containers.heap_mib(found, container),
    )
    cpu, memory = sizing.size_of("cpu", resources), sizing.size_of("memory", resources, heap)
    hpa = scaling.autoscaling(found.autoscaler) if found.autoscaler else None
    counts = (
        hpa.ranges if hpa else {"replicas": scaling.replicas_around(desired_pods(found.workload))}
    )
    load = load_on(endpoint, answer, options, jvm=bool(heap), hpa=bool(hpa)) if endpoint else None
    stateful = bool(found.workload["spec"].get("volumeClaimTemplates"))
    if not load:
        cpu = replace(cpu, range=cpu.range.held())
    if stateful or not load:
        counts = {name: count.held() for name, count in counts.items()}
    warnings = [*_size_warnings(cpu, memory, heap), *_warnings(found, load, answer)]
    text = _render(
        ref=found.ref,
        name=found.ref.name[:63].rstrip("-."),
        container=container["name"],
        sizes=(cpu, memory),
        counts=counts,
        heap=heap,
        stateful=stateful,
        hpa=hpa,
        load=load,
        options=options,
        other_cpu=sizing.requested("cpu", others),
        other_memory=sizing.requested("memory", others),
        selector=as_text(found.workload["spec"]["selector"]),
        warnings=warnings,
    )
    summary = f"Tunes container {container['name']} of {found.ref}"
    if load:
        summary += (
            f" for {load.rate} requests a second to {load.endpoint.url}, "
            f"with p95 latency within {load.max_latency:g} ms"
        )
    return Draft(text, f"{summary}.", warnings)


def _size_warnings(cpu: Size, memory: Size, heap: int | None) -> Iterator[str]:
    for size in (cpu, memory):
        baseline = f"{size.range.baseline}{size.unit}"
        if size.request is None:
            yield f"the container requests no {size.name}, so the baseline of {baseline} is a guess"
        elif size.request != size.range.baseline:
            yield (
                f"the memory request of {size.request}Mi does not cover the JVM's heap of "
                f"{heap}Mi, so the baseline is {baseline}"
            )


def _warnings(found: Workload, load: Load | None, answer: ProbeResult) -> Iterator[str]:
    if problem := obstacle(found.workload):
        yield f"{found.ref} {problem}"
    for owned in filter(None, (found.workload, found.autoscaler)):
        for owner in dig(owned, "metadata", "ownerReferences", default=()):
            yield (
                f"{owner['kind']} {owner['name']} owns the {owned['kind']}, and may undo each "
                "trial's patch; patch that object instead"
            )
    if not load:
        yield (
            "found no HTTP port to send load to, so only memory is tuned, under whatever traffic "
            "there is; name one with --service, or add a Job and a metric for your protocol"
        )
    elif answer.problem:
        yield f"{load.endpoint.url} {answer.problem}; check --service and --path before you run"


def _as_yaml(value: Object) -> str:
    """A template that is a whole value loses its quotes, so that it gives a number."""
    text = yaml.safe_dump(value, sort_keys=False, width=1000)
    return re.sub(r"'(\{\{ values\.\w+ \}\})'", r"\1", text).rstrip()


def _as_scalar(text: str) -> str:
    bare = re.fullmatch(r"[a-z][a-z0-9.-]*", text) and yaml.safe_load(text) == text
    return text if bare and text not in ("y", "n") else json.dumps(text)


def _render(**context: object) -> str:
    """The file has Jinja2 templates of its own, so ours are written `<< >>` and `<% %>`."""
    environment = Environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {
        "yaml": _as_yaml,
        "scalar": _as_scalar,
        "number": lambda value: f"{value:.12f}".rstrip("0").rstrip("."),
        "line": lambda text: " ".join(text.split()),
    }
    source = files(__package__).joinpath("experiment.yaml.jinja").read_text()
    return environment.from_string(source).render(context)
