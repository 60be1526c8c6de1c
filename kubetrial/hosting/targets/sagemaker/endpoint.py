"""Reads and changes one SageMaker endpoint. A change takes minutes, and may be rolled back."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.hosting.targets.sagemaker.autoscaling import deregister_all
from kubetrial.hosting.targets.sagemaker.client import SageMakerClient
from kubetrial.hosting.targets.sagemaker.service import AccessDenied, RequestRejected
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.reasons import Reason
from kubetrial.waiting import backoff

BUSY = ("Creating", "Updating", "SystemUpdating", "RollingBack", "Deleting")

_UPDATE_TIMEOUT = 12 * 3600  # a `deploymentConfig` may allow eight hours, and then roll back
_SLOWEST_POLL = 30  # polling faster for long gets throttled
_CONSISTENCY_TIMEOUT = 30
_NOT_THE_SPECS_FAULT = {
    "Request to service failed": Reason.API_UNAVAILABLE,
    "InsufficientInstanceCapacity": Reason.INSUFFICIENT_CAPACITY,
    "Unable to provision requested ML compute capacity": Reason.INSUFFICIENT_CAPACITY,
    "ResourceLimitExceeded": Reason.QUOTA_EXCEEDED,
    "account-level service limit": Reason.QUOTA_EXCEEDED,
}
"""By a phrase in an endpoint's `FailureReason`, which has no code."""


@dataclass(frozen=True)
class SageMakerEndpoint:
    """Looks at one endpoint, changes it, and waits until each change has ended."""

    client: SageMakerClient
    name: str
    owner: str
    report: Callable[[str], None]

    def look(self) -> Object | None:
        """Its description, with its `Tags`."""
        live = self.client.describe("Endpoint", self.name)
        return live and live | {"Tags": self.client.tags(live["EndpointArn"])}

    def is_ours(self, live: Object) -> bool:
        """An adopted endpoint is tagged last, so until then it is known by our config."""
        pending = dig(live, "PendingDeploymentSummary", "EndpointConfigName", default="")
        configs = f"{live.get('EndpointConfigName')} {pending}"
        return live["Tags"].get(OWNER) == self.owner or f"-{self.owner}-" in configs

    def ours(self) -> Object | None:
        """Like `look`, but raises if the endpoint is someone else's."""
        if (live := self.look()) and not self.is_ours(live):
            raise InputError(
                f"the endpoint {self.name} in {self.client.region} exists and is not ours; "
                "take it over with `kubetrial apply --adopt`, or choose another `endpointName`"
            )
        return live

    def settled(self) -> Object | None:
        """Its description, once nothing is under way."""
        status = ""
        for _ in backoff(self.client.stop, _UPDATE_TIMEOUT, longest=_SLOWEST_POLL):
            live = self.client.describe("Endpoint", self.name)
            if live is None or live["EndpointStatus"] not in BUSY:
                return live
            if status != (status := live["EndpointStatus"]):
                self.report(f"waiting for endpoint {self.name}, which is {status}")
        raise InfrastructureFault(Reason.ENDPOINT_BUSY, f"endpoint {self.name} is still {status}")

    def change(self, operation: str, **request: Any) -> Object | None:
        """Send a request, and return the description once it has been carried out or undone."""
        self.report(f"{operation} {self.name}")
        for _ in backoff(self.client.stop, _CONSISTENCY_TIMEOUT):
            try:
                self.client.call(operation, EndpointName=self.name, **request)
            except RequestRejected as error:
                refusal = error
            else:
                return self.settled()
            if refusal.duplicate:  # our own request, if its reply was lost
                self.ours()
                return self.settled()
            if refusal.busy:
                live, config = self.settled(), request.get("EndpointConfigName")
                if config and dig(live, "EndpointConfigName") == config:
                    return live
            elif not refusal.missing:  # a fresh config may take a moment to be seen
                break
        if refusal.busy:
            raise InfrastructureFault(Reason.ENDPOINT_BUSY, refusal.message)
        raise refusal

    def delete(self) -> None:
        if live := self.settled():
            with suppress(AccessDenied):  # SageMaker refuses next, if that matters
                deregister_all(self.client, live)
            self.report(f"DeleteEndpoint {self.name}")
            self.client.delete("Endpoint", self.name)
            if live := self.settled():
                raise self.failure(live, "was not deleted")

    def failure(self, live: Object | None, what: str) -> TrialFailure | InfrastructureFault:
        reason = dig(live, "FailureReason", default="SageMaker gives no reason")
        message = f"endpoint {self.name} {what}: {reason}"
        for phrase, cause in _NOT_THE_SPECS_FAULT.items():
            if phrase in reason:
                return InfrastructureFault(cause, message)
        return TrialFailure(Reason.ROLLOUT_FAILED, message)
