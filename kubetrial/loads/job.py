"""Load from the user's own Job, for any protocol. It must print `p95_ms=` and a number."""

import json
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.files import read_documents
from kubetrial.loads.model import Load, environment
from kubetrial.spec.objects import Object, dig

_OPTIONAL_METRICS = ("errors_percent", "requests_per_second")


def load(name: str, variables: dict[str, str]) -> Load:
    """The file's other documents, such as a ConfigMap, are created for the length of the run."""
    objects = [node.plain() for node in read_documents(Path(name)).nodes]
    if not all(dig(obj, "kind") and dig(obj, "metadata") for obj in objects):
        raise InputError(f"{name}: each document needs a `kind` and `metadata`; add them")
    jobs = [obj for obj in objects if obj["kind"] == "Job"]
    containers = dig(jobs[0], "spec", "template", "spec", "containers") if len(jobs) == 1 else None
    if not isinstance(containers, list) or not all(isinstance(c, dict) for c in containers):
        raise InputError(f"{name}: --job takes a file with one Job that has containers")
    text = json.dumps(objects)
    for variable, option in (
        ("LOAD_PERCENT", "--headroom"),
        ("DURATION", "--duration"),
        ("RATE", "--rate"),
    ):
        if variable in variables and variable not in text:
            raise InputError(f"{name}: {option} sets {variable}, which this Job never reads")
    for container in containers:
        own = [entry for entry in container.get("env") or () if dig(entry, "name") not in variables]
        container["env"] = [*environment(variables), *own]
    documents: list[Object] = [obj for obj in objects if obj["kind"] != "Job"]
    metrics = ("p95_ms", *(metric for metric in _OPTIONAL_METRICS if f"{metric}=" in text))
    unseen = f"{name} must print p95_ms= and a number, which is not in the file's own text"
    return Load(
        f"the Job in {Path(name).name}",
        {"spec": jobs[0]["spec"]},
        metrics,
        documents=tuple(documents),
        warnings=() if "p95_ms=" in text else (unseen,),
    )
