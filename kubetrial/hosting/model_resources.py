"""The `Model` resources in Kubernetes, each written before anything is made for its model.

They have no finalizer, which would hold up a namespace's deletion whenever we are not running.
What backs a model is found by its name instead, with or without its record.
"""

from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files

import yaml

from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.hosting import API_VERSION
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.planner import ModelChange
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import is_owned
from kubetrial.spec.objects import Object, Ref, dig, labels_of, merge_patch_between
from kubetrial.waiting import backoff

DEFINITION = Ref(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "models.sagemaker.aws.amazon.com"
)

_DEFINITION_FILE = files(__package__).joinpath("model-crd.yaml")
_OPERATOR_NAMES = ("sagemaker-k8s-operator", "sagemaker-operator-for-k8s")
_OPERATOR_FINALIZER = "sagemaker-operator-finalizer"
_API_CHANGE_TIMEOUT = 60


@dataclass(frozen=True)
class ModelResources:
    """Reads and writes the Model resources of one deployment."""

    api: Api
    desired: DesiredState

    @property
    def _kind(self) -> Ref:
        return Ref(API_VERSION, "Model", self.desired.namespace)

    def are_defined(self) -> bool:
        with suppress(UnknownKind):
            self.api.resource(self._kind)
            return True
        return False

    def define(self) -> None:
        """Install the definition, unless there is one: that is never overwritten."""
        if self.are_defined():
            return
        try:
            self.api.create(yaml.safe_load(_DEFINITION_FILE.read_text()))
        except ApiError as error:
            if error.denied:
                fix = f"have an admin run `kubectl create -f {_DEFINITION_FILE}`"
                raise InputError(f"you may not create {DEFINITION}; {fix}") from error
            if error.status != 409:
                raise
        if not any(
            self.are_defined() for _ in backoff(self.api.stop, _API_CHANGE_TIMEOUT, longest=1)
        ):
            raise KubetrialError(f"{DEFINITION} does not serve {API_VERSION}; upgrade or delete it")

    def all(self) -> list[Object]:
        return self.api.find(self._kind, self.desired.selector) if self.are_defined() else []

    def create(self, model: Object) -> None:
        try:
            self.api.create(model)
        except ApiError as error:
            if error.status != 409:
                raise
            if not is_owned(self.api.get(Ref.of(model)) or {}, self.desired.uid):
                raise InputError(f"{Ref.of(model)} exists and is not ours; remove it") from error

    def update(self, change: ModelChange) -> None:
        def ours(model: Object) -> Object:
            return {"metadata": {"labels": labels_of(model)}, "spec": model.get("spec")}

        if patch := merge_patch_between(ours(change.actual or {}), ours(change.model)):
            self.api.merge(Ref.of(change.model), patch)

    def report(self, change: ModelChange, status: Object) -> None:
        if patch := merge_patch_between(dig(change.actual, "status", default={}), status):
            path = f"{self.api.path(Ref.of(change.model))}/status"
            self.api.call("PATCH", path, body={"status": patch}, writes_to=self.desired.namespace)

    def await_gone(self, models: list[Object]) -> None:
        doomed, left = {model["metadata"]["uid"] for model in models}, models
        for _ in backoff(self.api.stop, _API_CHANGE_TIMEOUT) if doomed else ():
            if not (left := [model for model in self.all() if model["metadata"]["uid"] in doomed]):
                break
        if left:
            raise KubetrialError(f"{Ref.of(left[0])} is still being deleted; see its finalizers")

    def refuse_if_operator_runs(self, models: list[Object]) -> None:
        """AWS's operator acts on every Model that it sees, and would make each a second time."""
        everywhere = self.api.find_if_allowed(Ref("apps/v1", "Deployment"))
        if everywhere is None:  # we may not list Deployments, so look for its finalizer instead
            marked = (
                m for m in models if _OPERATOR_FINALIZER in m["metadata"].get("finalizers", ())
            )
            signs = [f"it has put its finalizer on {Ref.of(model)}" for model in marked]
        else:
            signs = [str(Ref.of(obj)) for obj in everywhere if self._is_operator(obj)]
        if signs:
            raise InputError(
                f"AWS's SageMaker operator ({signs[0]}) would also act on the Models in namespace "
                f"{self.desired.namespace}; scale it to 0, or uninstall it"
            )

    def _is_operator(self, deployment: Object) -> bool:
        containers = deployment["spec"]["template"]["spec"]["containers"]
        names = " ".join([deployment["metadata"]["name"], *(c["image"] for c in containers)])
        arguments = " ".join(a for c in containers for a in c.get("args", ())).replace("=", " ")
        scope = arguments.partition("--namespace ")[2].partition(" ")[0]
        scope = deployment["metadata"]["namespace"] if scope.startswith("$(") else scope
        running = deployment["spec"].get("replicas") or dig(deployment, "status", "replicas")
        known = any(name in names for name in _OPERATOR_NAMES)
        return bool(known and running and scope in ("", self.desired.namespace))
