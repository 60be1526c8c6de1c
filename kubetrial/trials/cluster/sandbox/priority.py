"""A sandbox's pods have a lower priority than production's, so that they never keep one Pending.

No count of free room can promise that, as other runs and production's rollouts take room too.
"""

from contextlib import suppress

from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.spec.objects import Object

NAME = "kubetrial-sandbox"
PRIORITY_CLASS: Object = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": NAME},
    "description": "The pods of kubetrial's sandboxes give way to all others.",
    "value": -1,  # The Cluster Autoscaler adds nodes for pods of -10 and up.
    "preemptionPolicy": "Never",
}


def create_class(api: Api) -> None:
    """It stays for later runs, as another may be using it when this one ends."""
    with suppress(ApiError):  # It exists, or an admin has to apply what `rbac` prints.
        api.create(PRIORITY_CLASS)


def giving_way(workload: Object) -> Object:
    """The workload or Job, with pods of the class."""
    template = workload["spec"]["template"]
    template = template | {"spec": template["spec"] | {"priorityClassName": NAME}}
    return workload | {"spec": workload["spec"] | {"template": template}}
