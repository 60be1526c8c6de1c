"""Load from the user's own Job, for any protocol. It must print `p95_ms=` and a number."""

from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.files import read_documents
from kubetrial.loads.metrics import of_any_load
from kubetrial.loads.model import Load, environment
from kubetrial.spec.objects import Object, dig
from kubetrial.workloads.options import WorkloadOptions


def load(options: WorkloadOptions, variables: dict[str, str]) -> Load:
    """The file's other documents, such as a ConfigMap, are created for the length of the run."""
    name = str(options.job)
    objects = [node.plain() for node in read_documents(Path(name)).nodes]
    if not all(dig(obj, "kind") and dig(obj, "metadata") for obj in objects):
        raise InputError(f"{name}: each document needs a `kind` and `metadata`; add them")
    jobs = [obj for obj in objects if obj["kind"] == "Job"]
    containers = dig(jobs[0], "spec", "template", "spec", "containers") if len(jobs) == 1 else None
    if not isinstance(containers, list) or not all(isinstance(c, dict) for c in containers):
        raise InputError(f"{name}: --job takes a file with one Job that has containers")
    for container in containers:
        own = [entry for entry in container.get("env") or () if dig(entry, "name") not in variables]
        container["env"] = [*environment(variables), *own]
    documents: list[Object] = [obj for obj in objects if obj["kind"] != "Job"]
    return Load(
        f"the Job in {Path(name).name}",
        {"spec": jobs[0]["spec"]},
        tuple(of_any_load(options, only_latency_is_sure=True)),
        documents=tuple(documents),
    )
