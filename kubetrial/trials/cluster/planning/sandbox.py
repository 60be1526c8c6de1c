"""A trial's sandbox as the plan shows it: its objects, what it reads, and whether it has room."""

from collections.abc import Iterator

from kubetrial.spec.objects import Object, Ref
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster.copies import Role
from kubetrial.trials.cluster.namespaces import anchor
from kubetrial.trials.cluster.planning.room import Room, room_for
from kubetrial.trials.cluster.sandbox import data, hub, priority
from kubetrial.trials.cluster.sandbox.plan import SandboxPlan
from kubetrial.trials.cluster.sandbox.seal import HubAddresses, Seal
from kubetrial.trials.conventions import slots_of

_ANY_ADDRESS = "192.0.2.1"
"""It is reserved for examples, and stands in dry runs for addresses that are yet to be assigned."""


class SandboxPreview:
    """The objects that a trial's sandbox would be made of, for dry runs and for `rbac`."""

    def __init__(self, plan: SandboxPlan) -> None:
        self.plan, self.job = plan, plan.trial.job
        self.objects: list[tuple[Object, str]] = []
        """Each but the trial's Job, with what the plan says of it."""
        if not plan.copies.members:
            return
        name = hub.hub_name(plan.owner)
        self._shared = [*hub.hub_objects(plan, name), *data.snapshots(plan)]
        for namespace in plan.namespaces:
            job = anchor.manifest(anchor.anchor_ref(namespace, plan.owner), plan.owner)
            self.objects.append((job, "runs no pod, and removes the sandboxes if the run dies"))
        self.objects += [(obj, "for the sandboxes, until the run ends") for obj in self._shared]
        for member, volume, claim in data.claims_to_read(plan):
            reader = data.reader_job(plan, member, volume, claim)
            self.objects.append((reader, f"mounts {Ref.of(claim)} read-only, and copies its files"))
        addresses = {opening.target: [_ANY_ADDRESS] for opening in plan.openings}
        for obj in (*plan.network_policies(name, addresses), *plan.copies.others):
            self.objects.append((obj, "in each trial's sandbox"))
        seal = Seal(plan.sandbox, HubAddresses(name, _ANY_ADDRESS, name, _ANY_ADDRESS), {})
        for member in plan.copies.members:
            if member.role is Role.LOAD:
                self.job = plan.sealed(member, seal)
            else:
                note = f"{Ref.of(member.original)} as {member.role.value} for each trial"
                self.objects.append((plan.sealed(member, seal), note))

    def other_actions(self) -> Iterator[Action]:
        """What else an audit log will show, in the cluster and in production's own pods."""
        if self.plan.copies.members:
            note = "if it is missing; it stays, and lets production preempt the sandboxes"
            yield Action("create", Ref.of(priority.PRIORITY_CLASS), note)
        for source in self.plan.servers.values():
            yield Action("noop", Ref.of(source.pod), "its data is read once, by exec")

    def room(self) -> Room:
        """Raises if not even one sandbox can fit."""
        if not self.plan.copies.members:
            return Room()
        at_once = slots_of(self.plan.surroundings.experiment)
        members = [member.copy for member in self.plan.copies.members]
        return room_for(self.plan.surroundings.api, members, self._shared, at_once)
