"""The model-reconcile flow.

    validate → observe → plan → create, update → await names → switch traffic → prune

Read `roll_out`. The rest of this file finds the deployments that a run is for.
"""

import os
from collections.abc import Callable
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

from prefect import get_run_logger

from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.experiments.operations.lookup import stored_hostings
from kubetrial.files import read_hosting
from kubetrial.flows.public import Call, PublicFlow, as_state
from kubetrial.flows.scheduled import scheduled_run
from kubetrial.flows.submitted import submitted_namespace
from kubetrial.flows.supervision import supervised
from kubetrial.hosting.reconciler import Reconciler
from kubetrial.hosting.run import HostingRun
from kubetrial.hosting.targets.interface import AT_ONCE
from kubetrial.store import Database
from kubetrial.tasks import hosting as tasks
from kubetrial.tasks.artifacts import show_markdown
from kubetrial.tasks.form_fields import reading_field
from kubetrial.waiting import Stop, in_parallel


def roll_out(reconciler: Reconciler, on_serving: Callable[[str], None]) -> dict[str, str]:
    """One pass over one deployment, after `validate`.

    Nothing is deleted until the new models have the traffic.
    """
    found = tasks.observe(reconciler)
    plan = tasks.plan.after(found, reconciler)
    reconciler.prepare()
    create = partial(tasks.create.after, plan, reconciler)
    update = partial(tasks.update.after, plan, reconciler)
    created = in_parallel(create, reconciler.models_to("create"), AT_ONCE)
    updated = in_parallel(update, reconciler.models_to("update"), AT_ONCE)
    names = tasks.await_names.after(created + updated or plan, reconciler)
    address = tasks.switch_traffic.after(names, reconciler)
    on_serving(address)
    tasks.prune.after(address, reconciler)
    return names


def reconcile_flow(
    deployment: str | None = None,
    target: Literal["kubernetes", "sagemaker"] | None = None,
    delete_unused: bool = True,
    retry: bool = False,
    namespace: str | None = None,
    context: str | None = None,
    blocks: list[str] | None = None,
    adopt: bool = False,
    delete_old_endpoints: bool = False,
) -> Any:
    """Bring hosting deployments to their declared state, and return each model's backing name.

    Args:
        deployment: A HostingDeployment's YAML, which becomes its desired spec, or the name of one
            whose stored spec is to be enforced. Empty enforces them all. Prefect stores what is
            pasted here.
        target: Where to serve. It is needed the first time, and remembered.
        delete_unused: Delete the models that the spec no longer has, once the new ones serve.
        retry: Try a spec again although its rollout has failed.
        namespace: The deployment's namespace, by default the context's.
        context: The kubeconfig context, by default the current one.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
        adopt: Take over an endpoint of that name that is not this deployment's. It needs the YAML.
        delete_old_endpoints: Delete the endpoints that served under an earlier name or in an
            earlier region. Until then they keep serving, as clients may still call them.
    """
    given = (deployment or "").strip()
    options = {
        "retry": retry,
        "adopt": adopt,
        "delete_old_endpoints": delete_old_endpoints,
        "delete_unused": delete_unused,
        "context": context,
    }

    def prepare() -> list[HostingRun]:
        options["namespace"] = submitted_namespace(namespace)
        if not _is_text(given):  # it comes over the network, so it may not name a file here
            return _stored(given or None, target, **options)
        _refuse_if_scheduled()
        with reading_field("deployment"):
            return _applied(f"{given}\n", target, **options)

    return as_state(partial(_reconcile_all, prepare, named=bool(given)), blocks)


def _reconcile_all(prepare: Callable[[], list[HostingRun]], *, named: bool) -> dict[str, str]:
    runs = tasks.validate(prepare)
    return _reconcile(runs[0]) if named else _reconcile_each(runs)


def _reconcile(run: HostingRun) -> dict[str, str]:
    log = get_run_logger()
    run.listeners.append(lambda what: log.info("%s", what))
    for warning in run.changes.warnings if run.changes else ():
        log.warning("%s", warning)
    log.info("Reconciling %s, target %s", run.record.identity, run.record.target)
    for action in run.changes.actions if run.adopt and run.changes else ():
        log.info("Planned: %s", action)
    with supervised(run.stop):
        try:
            names = run.go(roll_out)
        except BaseException as error:
            if not isinstance(error, KubetrialError):
                run.stop.set()  # for the threads that create and update models
            raise
    if names and not scheduled_run():
        serving = f"{run.record.name} is in service at {run.record.message}"
        show_markdown("Models", [[[serving]], [("model", "backing name"), *names.items()]])
    return names


def _reconcile_each(runs: list[HostingRun]) -> dict[str, str]:
    """One deployment's failure does not keep the others from being repaired."""
    names: dict[str, str] = {}
    problems = []
    for run in runs:
        prefix = f"{run.record.namespace}/{run.record.name}"
        try:
            names |= {f"{prefix}/{model}": name for model, name in _reconcile(run).items()}
        except Stopped:
            raise
        except KubetrialError as error:
            problems.append(f"{prefix}: {error}")
    if problems:
        raise KubetrialError("\n".join(problems))
    return names


def _applied(source: Any, target: Any, **options: Any) -> list[HostingRun]:
    return [HostingRun.of_file(read_hosting(source), target=target, **options)]


def _stored(name: str | None, target: str | None, **options: Any) -> list[HostingRun]:
    if options["adopt"]:
        raise InputError("adopting an endpoint needs the deployment's YAML, not its name")
    database, where = Database(), (options.pop("namespace"), options.pop("context"))
    records = stored_hostings(database, name, *where)
    if name and target not in (None, records[0].target):
        raise InputError(f"{name} is on {records[0].target}, not {target}; leave the target out")
    chosen = (record for record in records if target in (None, record.target))
    return [HostingRun(database, record, **options) for record in chosen]


def _is_text(deployment: str) -> bool:
    return any(mark in deployment for mark in "\n{")


def _is_name(deployment: object) -> bool:
    if not isinstance(deployment, str) or _is_text(deployment):
        return deployment is None
    suffixed = deployment.endswith((".yaml", ".yml", ".json"))
    return not (suffixed or os.sep in deployment or Path(deployment[:255]).is_file())


def _refuse_if_scheduled() -> None:
    if scheduled_run():
        raise InputError(
            "a schedule with YAML would undo every later apply; give it the deployment's name"
        )


class ReconcileFlow(PublicFlow[dict[str, str]]):
    """The flow as Python calls it: with a path, YAML text, a dict or a stored name."""

    def start(self, run: HostingRun) -> dict[str, str]:
        """Run what the command line has already checked."""
        parameters = {"deployment": run.record.name, "namespace": run.record.namespace}
        work = partial(_reconcile_all, lambda: [run], named=True)
        asked = {"adopt": run.adopt, "delete_old_endpoints": run.delete_old_endpoints}
        call = Call(parameters | asked | {"retry": run.retry}, work)
        names: dict[str, str] = self._launch(call, run.stop)
        return names

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        options = dict(given)
        source, target = options.pop("deployment"), options.pop("target")

        def checked() -> list[HostingRun]:
            runs = (_stored if _is_name(source) else _applied)(source or None, target, **options)
            for run in runs:
                run.stop = stop.child()
            return runs

        first = checked()
        attempts = chain([first], (checked() for _ in count()))  # a retry of the flow checks afresh
        parameters = given | {"deployment": first[0].record.name if source else None}
        return Call(parameters, partial(_reconcile_all, attempts.__next__, named=bool(source)))


reconcile_models = ReconcileFlow(
    reconcile_flow, name="model-reconcile", persist_result=False, retries=0
)
