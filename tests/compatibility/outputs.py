"""The fields of every command that prints JSON, as they are for a killed run."""

import json
from collections import defaultdict

from tests.compatibility.killed_run import EXPERIMENT
from tests.support.command import kubetrial

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_TYPES |= {dict: "object", list: "array"}

# The keys under these are not our fields, but those of JSON Schema or of the user's objects.
_OPAQUE = ("$defs", "assignments", "data", "job", "openAPIV3Schema", "properties")


def describe_outputs(kube, **environment):
    """In the form of `surface.describe`: each object's fields, with a type unless it is null."""
    found = defaultdict(dict)

    def run(command):
        # The saved run was killed, and an unproven result is promoted only by its number.
        command = command.replace("promote tune", "promote tune --trial=2")
        given = {"FILE": EXPERIMENT, "NAMESPACE": kube.namespace, "NEW_YEAR": "0 0 1 1 *"}
        return kubetrial(*(given.get(word, word) for word in command.split()), **environment).stdout

    def visit(command, path, value):
        if isinstance(value, list):
            for item in value:
                visit(command, f"{path}[]", item)
        elif isinstance(value, dict):
            for key, item in value.items():
                fields = found[f"$ kubetrial {command} | {path or '.'}"]
                fields[key] = fields.get(key) or _TYPES.get(type(item))
                if key not in _OPAQUE:
                    visit(command, f"{path}.{key}", item)

    for command in (
        "crds",
        "hints",
        "list --json",
        "plan FILE -n NAMESPACE --json",
        "promote tune --json",
        "render FILE --json",
        "report tune --json",
        "schema",
        "status --json",
        "status tune --json",
        "trial tune 2 --json",
        "trials tune --json",
    ):
        visit(command, "", json.loads(run(command)))
    watch = "status tune --watch --json"
    for line in run(watch).splitlines():
        visit(watch, "", json.loads(line))
    name = f"{kube.namespace}/tune"
    run("schedule FILE -n NAMESPACE --cron NEW_YEAR")
    try:
        (ours,) = (each for each in json.loads(run("schedules --json")) if each["name"] == name)
        visit("schedules --json", "", [ours])
    finally:
        run(f"unschedule {name}")

    return {
        subject: [f"{key}={kind}" if kind else key for key, kind in fields.items()]
        for subject, fields in found.items()
    }
