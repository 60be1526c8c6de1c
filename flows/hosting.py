"""The model-reconcile flow: validate, observe, provide models, await names, switch, prune."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

from prefect import Task, get_run_logger

from kubetrial.control.hosting.run import HostingRun
from kubetrial.control.verbs import stored_hostings
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.flows.public import PublicFlow, conclude, result_of
from kubetrial.flows.scheduled import scheduled_run
from kubetrial.flows.supervision import supervised
from kubetrial.hosting.reconciler import Steps
from kubetrial.reader import read_hosting
from kubetrial.store import Database
from kubetrial.tasks import hosting as tasks
from kubetrial.tasks.artifacts import show_markdown
from kubetrial.waiting import Stop

_checked: ContextVar[list[HostingRun] | None] = ContextVar("checked_hostings", default=None)


def _taking(task: Task[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: result_of(task(*arguments, return_state=True))


_STEPS = Steps(
    observe=_taking(tasks.observe),
    provide=_taking(tasks.provide),
    await_names=_taking(tasks.await_names),
    switch_traffic=_taking(tasks.switch_traffic),
    prune=_taking(tasks.prune),
)


def reconcile_flow(
    deployment: str | None = None,
    target: Literal["kubernetes", "sagemaker"] | None = None,
    delete_unused: bool = True,
    retry: bool = False,
    namespace: str | None = None,
    context: str | None = None,
    blocks: list[str] | None = None,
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
    """
    given = (deployment or "").strip()
    options = {
        "retry": retry,
        "delete_unused": delete_unused,
        "namespace": namespace,
        "context": context,
    }

    def prepare() -> list[HostingRun]:
        if (runs := _checked.get()) is not None:
            return runs
        if not _is_text(given):  # it comes over the network, so it may not name a file here
            return _stored(given or None, target, **options)
        _refuse_if_scheduled()
        return _applied(f"{given}\n", target, **options)

    def work() -> dict[str, str]:
        runs: list[HostingRun] = result_of(tasks.validate(prepare, return_state=True))
        return _reconcile(runs[0]) if given else _reconcile_each(runs)

    return conclude(work, blocks=blocks)


def _reconcile(run: HostingRun) -> dict[str, str]:
    log = get_run_logger()
    run.listeners.append(lambda what: log.info("%s", what))
    for warning in run.plan.warnings if run.plan else ():
        log.warning("%s", warning)
    log.info("Reconciling %s, target %s", run.record.identity, run.record.target)
    with supervised(run.stop):
        try:
            names = run.go(_STEPS)
        except BaseException as error:
            if not isinstance(error, KubetrialError):
                run.stop.set()  # for the threads that provide models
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
    """Takes a path, YAML text, a dict or a stored name, and returns the models' backing names."""

    def start(self, run: HostingRun) -> dict[str, str]:
        """Run what the command line has already checked."""
        parameters = {"deployment": run.record.name, "namespace": run.record.namespace}
        with _handing_over([run]):
            names: dict[str, str] = self._launch(parameters | {"retry": run.retry}, run.stop)
            return names

    @contextmanager
    def _prepared(self, parameters: dict[str, Any], stop: Stop) -> Iterator[dict[str, Any]]:
        options = dict(parameters)
        given, target = options.pop("deployment"), options.pop("target")
        runs = (_stored if _is_name(given) else _applied)(given or None, target, **options)
        for run in runs:
            run.stop = stop
        with _handing_over(runs):
            yield parameters | {"deployment": runs[0].record.name if given else None}


@contextmanager
def _handing_over(runs: list[HostingRun]) -> Iterator[None]:
    token = _checked.set(runs)
    try:
        yield
    finally:
        _checked.reset(token)


reconcile_models = ReconcileFlow(
    reconcile_flow, name="model-reconcile", persist_result=False, retries=0
)
