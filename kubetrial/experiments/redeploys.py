"""Notices that a workload was deployed anew while it was being tried.

Each trial copies the workload as it is at that moment. After a redeploy, a run would compare two
versions of the application, and take the difference for that of the settings or for noise.
"""

import logging

from kubetrial.errors import KubetrialError, Stopped
from kubetrial.experiments.plan import RunPlan
from kubetrial.kube.client.api import Api, connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.spec.objects import Ref
from kubetrial.trials.conventions import sample_trial
from kubetrial.workloads.discovery import Workload, config_maps_of

log = logging.getLogger(__name__)

REDEPLOYED = (
    "The workload was redeployed during the run, so its trials are of two versions. "
    "Run it again with --new, once the rollout is over."
)


class RedeployWatch:
    """Remembers which version of the workload in the experiment's scope a run began with."""

    def __init__(self, plan: RunPlan) -> None:
        self._plan, self._ref = plan, None
        workload = plan.experiment.spec.scope.workload
        if workload and not plan.request.local and not _trials_change_images(plan):
            namespace = plan.identity.namespace
            self._ref = Ref(workload.api_version, workload.kind, namespace, workload.name)
        self._version = self._read_version()

    def has_changed(self) -> bool:
        version = self._read_version()
        self._version = self._version or version
        return version not in (None, self._version)

    def _read_version(self) -> str | None:
        """None if it cannot be read. Trials report a silent cluster, or a missing workload."""
        if self._ref is None:
            return None
        try:
            with connected(Kubeconfig.load(self._plan.settings.context)) as api:
                return self._version_in(api.but(timeout=0), self._ref)
        except Stopped:
            raise
        except KubetrialError as error:
            log.debug("cannot tell whether %s was redeployed: %s", self._ref, error)
            return None

    def _version_in(self, api: Api, ref: Ref) -> str | None:
        if (obj := api.get(ref)) is None:
            return None
        pod_spec = Workload(obj).template["spec"]
        if self._plan.experiment.trial.run_on == "copy":
            return Workload(obj, config_maps=config_maps_of(api, ref.namespace, pod_spec)).digest
        # Trials on the workload itself change its settings, so only its images tell.
        return " ".join(container.get("image", "") for container in pod_spec["containers"])


def _trials_change_images(plan: RunPlan) -> bool:
    """Whether a file that was edited by hand may patch the images of the workload itself."""
    if plan.experiment.trial.run_on == "copy":
        return False
    patches = sample_trial(plan.experiment, plan.identity.namespace).patches
    return any("image" in str(patch.data) for patch in patches)
