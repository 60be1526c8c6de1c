"""Trying the pods of a Job or a workload with the server's dry run.

The server accepts a Job or a Deployment whose pods it will then refuse or alter, because Pod
Security, quotas, LimitRanges and most webhooks look only at pods.
"""

import logging

from kubetrial.errors import InputError
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.status import pods, settings
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.trials.cluster.planning.footprint import Footprint

log = logging.getLogger(__name__)

# Any other policy may object only to a pod that has no controller, as the one that we try has not.
_CERTAIN = ("violates PodSecurity", "unable to validate against any security context constraint")


def pod_warnings(footprint: Footprint, obj: Object, *, every_trial: bool) -> list[str]:
    """What would go wrong with the object's pods.

    If they are the same in `every_trial` and are sure to be refused, this raises instead.
    """
    if (pod := _pod_of(obj, footprint.expected)) is None:
        return []
    subject = str(Ref.of(obj)) if obj["kind"] == "Pod" else f"a pod of {Ref.of(obj)}"
    try:
        admitted = footprint.api.create(pod, dry_run=True)
    except ApiError as error:
        if not error.rejected:  # we may not create pods, or their namespace is yet to be created
            log.debug("cannot try %s: %s", subject, error)
            return []
        said = str(error).partition(" is forbidden: ")[2] or str(error)
        certain = pods.is_never_admitted(said, 1) or any(words in said for words in _CERTAIN)
        defaults_to_come = any(each["kind"] == "LimitRange" for each in footprint.expected)
        if every_trial and certain and not defaults_to_come:
            raise InputError(
                f"{subject} would be refused: {said}\n"
                "Change its pod template to suit the namespace, or use another namespace"
            ) from error
        return [f"{subject} may be refused: {said}"]
    found = settings.differences(pod, admitted) if obj["kind"] not in ("Job", "Pod") else []
    if not found:
        return []
    return [
        f"a webhook changes the pods of {Ref.of(obj)}: {'; '.join(found)}. "
        "A trial whose own settings it changes is not measured"
    ]


def _pod_of(obj: Object, expected: list[Object]) -> Object | None:
    """A pod as the object's controller would make it, if it has a pod template."""
    template = obj if obj["kind"] == "Pod" else dig(obj, "spec", "template")
    if not dig(template, "spec", "containers"):
        return None
    spec = dict(template["spec"])
    accounts = {each["metadata"]["name"] for each in expected if each["kind"] == "ServiceAccount"}
    if spec.get("serviceAccountName") in accounts:  # its absence would hide every other refusal
        spec |= {"serviceAccountName": "default", "serviceAccount": "default"}
    volumes = {volume.get("name"): volume for volume in spec.get("volumes") or ()}
    for claim in dig(obj, "spec", "volumeClaimTemplates", default=()):
        name = dig(claim, "metadata", "name")
        volumes[name] = {"name": name, "persistentVolumeClaim": {"claimName": name}}
    metadata = {
        key: dig(template, "metadata", key, default={}) for key in ("labels", "annotations")
    }
    metadata |= {"name": "kubetrial-dry-run", "namespace": obj["metadata"].get("namespace", "")}
    spec["volumes"] = list(volumes.values())
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
