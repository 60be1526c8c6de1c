"""The tasks of a pass over a hosting deployment."""

from collections.abc import Callable
from typing import Any

from kubetrial.control.hosting.run import HostingRun
from kubetrial.hosting.reconciler import Reconciler
from kubetrial.site import Action
from kubetrial.tasks.step import step


@step
def validate(prepare: Callable[[], list[HostingRun]]) -> list[HostingRun]:
    """Check the spec against its target, or find the stored ones, changing nothing."""
    return prepare()


@step
def observe(reconciler: Reconciler) -> list[Action]:
    """List what is there, and plan: create, update, delete or noop."""
    return reconciler.observe()


def _provide(reconciler: Reconciler, name: str) -> None:
    """Record one model in Kubernetes, and then make it on the target."""
    reconciler.provide(name)


provide: Any = step(_provide).with_options(name="provide", task_run_name="provide {name}")


@step
def await_names(reconciler: Reconciler) -> dict[str, str]:
    """Find each model's backing name, or say why it has none."""
    return reconciler.await_names()


@step
def switch_traffic(reconciler: Reconciler) -> None:
    """Bring up the variants, and send the traffic to them once they serve."""
    reconciler.switch_traffic()


@step
def prune(reconciler: Reconciler) -> None:
    """Delete what is no longer used."""
    reconciler.prune()
