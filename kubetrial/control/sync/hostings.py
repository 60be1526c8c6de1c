"""HostingDeployment resources. A change replaces the desired spec, as `kubetrial apply` would."""

import json
from typing import get_args

from kubetrial.control.hosting.managed import ManagedHosting
from kubetrial.control.sync.resource import Resource
from kubetrial.control.sync.surroundings import Surroundings
from kubetrial.errors import InputError
from kubetrial.hosting.target import TargetName
from kubetrial.objects import annotations_of
from kubetrial.reader import read_hosting
from kubetrial.store import Hostings

_TARGET = "kubetrial.dev/target"


def sync_hosting(around: Surroundings, resource: Resource) -> None:
    record = Hostings(around.database).get(around.identity(resource))
    managed = record and ManagedHosting(around.database, record)
    seen = managed and managed.inspect(items=False)
    live = bool(seen and seen.holder)
    if resource.deleting:
        if live or not around.cancel_if_starting(resource):
            if managed and "digest" in resource.status:
                managed.destroy(around.log, purge=False)
                around.log(f"tore down {resource.ref}")
            resource.hold(False)
        return
    outcome = around.outcome(resource)
    if not live and outcome.state == "starting":
        return
    stored = record is not None and record.desired == _desired(resource)
    if not live and (resource.changed or (outcome.state == "lost" and not stored)):
        target = annotations_of(resource.obj).get(_TARGET, record and record.target)
        if target not in get_args(TargetName):
            raise InputError(f"say where to serve: annotate it {_TARGET}=kubernetes or sagemaker")
        text = json.dumps(resource.declared, indent=1)
        around.start(resource, "model-reconcile", {"deployment": text, "target": target})
    elif outcome.state == "failed" and not stored:
        resource.report(phase="Failed", message=outcome.message)
    elif seen:
        resource.report(phase=seen.phase, message=seen.message)


def _desired(resource: Resource) -> object:
    return read_hosting(resource.declared).deployment.to_object()
