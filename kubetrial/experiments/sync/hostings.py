"""HostingDeployment resources. A change replaces the desired spec, as `kubetrial apply` would."""

import json
from typing import get_args

from kubetrial.errors import InputError
from kubetrial.experiments.operations.hosting import ManagedHosting
from kubetrial.experiments.sync.context import CustomResource, SyncContext
from kubetrial.files import read_hosting
from kubetrial.hosting.targets.interface import TargetName
from kubetrial.spec.objects import annotations_of
from kubetrial.store import Hostings

_TARGET = "kubetrial.dev/target"


def sync_hosting(sync: SyncContext, resource: CustomResource) -> None:
    record = Hostings(sync.database).get(sync.identity(resource))
    managed = record and ManagedHosting(sync.database, record)
    seen = managed and managed.inspect(items=False)
    live = bool(seen and seen.holder)
    if resource.deleting:
        if live or not sync.cancel_if_starting(resource):
            if managed and "digest" in resource.status:
                managed.destroy(sync.log, purge=False)
                sync.log(f"tore down {resource.ref}")
            resource.hold(False)
        return
    outcome = sync.outcome(resource)
    if not live and outcome.state == "starting":
        return
    stored = record is not None and record.desired == _desired(resource)
    if not live and (resource.changed or (outcome.state == "lost" and not stored)):
        target = annotations_of(resource.obj).get(_TARGET, record and record.target)
        if target not in get_args(TargetName):
            raise InputError(f"say where to serve: annotate it {_TARGET}=kubernetes or sagemaker")
        text = json.dumps(resource.declared, indent=1)
        sync.start(resource, "model-reconcile", {"deployment": text, "target": target})
    elif outcome.state == "failed" and not stored:
        resource.report(phase="Failed", message=outcome.message)
    elif seen:
        resource.report(phase=seen.phase, message=seen.message)


def _desired(resource: CustomResource) -> object:
    return read_hosting(resource.declared).deployment.to_object()
