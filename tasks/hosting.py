"""The tasks of a pass over a hosting deployment. All but the first are methods of `Reconciler`."""

from collections.abc import Callable

from kubetrial.hosting.reconciler import Reconciler
from kubetrial.hosting.run import HostingRun
from kubetrial.tasks.step import Step


@Step
def validate(prepare: Callable[[], list[HostingRun]]) -> list[HostingRun]:
    """Check the spec against its target, or find the stored ones, changing nothing."""
    return prepare()


observe = Step(Reconciler.observe)
plan = Step(Reconciler.plan)
create = Step(Reconciler.create, run_name="create {name}")
update = Step(Reconciler.update, run_name="update {name}")
await_names = Step(Reconciler.await_names)
switch_traffic = Step(Reconciler.switch_traffic)
prune = Step(Reconciler.prune)
