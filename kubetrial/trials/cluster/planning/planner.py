"""The checks before a run on a cluster, which only read and make dry runs."""

from collections.abc import Callable
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.kube.client.helm import Helm
from kubetrial.spec import SetupTask
from kubetrial.spec.objects import Ref
from kubetrial.trials.backend import Plan
from kubetrial.trials.cluster.changes.creator import refuse_cluster_roles
from kubetrial.trials.cluster.namespaces.selection import NamespaceSelection, apart
from kubetrial.trials.cluster.planning.dry_run import DryRun
from kubetrial.trials.cluster.planning.footprint import Footprint
from kubetrial.trials.cluster.planning.rbac import permissions_for
from kubetrial.trials.conventions import slots_of


def footprints(
    selection: NamespaceSelection, helm: Helm, chart: Callable[[SetupTask], Path]
) -> list[Footprint]:
    """What a trial would touch in each of the namespaces that the run would use."""
    places = apart(selection.candidates(), max(selection.experiment.at_once, 1))
    if not (found := [Footprint(selection, place, helm, chart) for place in places]):
        raise InputError(selection.why_none())
    return found


def plan(footprints: list[Footprint], *, allow_cluster_roles: bool) -> Plan:
    """Check our permissions, try every write as a dry run, and list the writes."""
    permissions = permissions_for(footprints)
    permissions.check()
    if not allow_cluster_roles:
        created = (obj for each in footprints for obj in each.missing + each.manifests)
        refuse_cluster_roles(list(map(Ref.of, created)))
    dry_runs = list(map(DryRun, footprints))
    warnings = [warning for dry_run in dry_runs for warning in dry_run.warnings]
    rooms = [footprint.sandbox.room() for footprint in footprints if footprint.sandbox]
    warnings += [warning for room in rooms for warning in room.warnings]
    if permissions.refused("pods/exec", "get"):
        warnings.append(
            "without the right to pods/exec, usage comes only from Prometheus or metrics-server, "
            "and the search needs more trials; `kubetrial rbac FILE` prints the roles"
        )
    experiment = footprints[0].experiment
    if len(footprints) < (at_once := experiment.at_once) and slots_of(experiment) == 1:
        warnings.append(
            f"only {len(footprints)} of {at_once} trials can run at once: "
            "each needs a namespace, and objects to patch, of its own"
        )
    actions = (action for dry_run in dry_runs for action in dry_run.actions)
    where = str(footprints[0].api.transport.kubeconfig)
    fitting = min((room.sandboxes for room in rooms if room.sandboxes), default=None)
    return Plan(where, (*dict.fromkeys(actions),), (*dict.fromkeys(warnings),), fitting)
