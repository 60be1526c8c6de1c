"""A run's events as Prefect sees them: log lines, and events that automations can use."""

from prefect import get_run_logger
from prefect.events import emit_event

from kubetrial.report import as_json, summarize
from kubetrial.spec.objects import Object
from kubetrial.store import Identity, TrialPhase
from kubetrial.tasks.artifacts import show_failure
from kubetrial.tasks.form_fields import in_form_terms_if_served
from kubetrial.trials import events

_TRIAL_FACTS = ("number", "role", "assignments", "values", "reason", "message")


def emit(experiment: Identity, kind: str, what: str, payload: Object) -> None:
    """Emit `kubetrial.<kind>.<what>`. A `number` in the payload tells trials apart."""
    parts = (experiment.namespace or experiment.cluster, experiment.name, payload.get("number"))
    name = ".".join(str(part) for part in parts if part)
    resource = {
        "prefect.resource.id": f"kubetrial.{kind}.{name}",
        "prefect.resource.name": name,
        "kubetrial.experiment": experiment.name,
        "kubetrial.cluster": experiment.cluster,
    }
    emit_event(f"kubetrial.{kind}.{what.lower().replace(' ', '-')}", resource, payload=payload)


def prefect_listener(identity: Identity) -> events.Listener:
    """Emits `kubetrial.experiment.<phase>` and `kubetrial.trial.<phase>` at each transition."""
    phases: dict[int, str] = {}
    experiment_log = get_run_logger()  # in a trial's thread, that call gives the subflow's log

    def listener(event: events.Event) -> None:
        log = get_run_logger()
        match event:
            case events.Planned(plan):
                log.info("%s", "\n".join([f"Using {plan.where}", *plan.in_brief()]))
                for warning in plan.warnings:
                    log.warning("%s", in_form_terms_if_served(warning))
            case events.Warned(message):
                log.warning("%s", message)
            case events.PhaseChanged(phase, message):
                log.info("%s%s", phase, message and f": {message}")
                emit(identity, "experiment", phase, {"message": message})
            case events.TrialChanged(trial) if phases.get(trial.number) != trial.phase:
                phases[trial.number] = trial.phase
                facts = as_json(trial)
                emit(identity, "trial", trial.phase, {key: facts[key] for key in _TRIAL_FACTS})
                if trial.decided or trial.reason:
                    experiment_log.info("%s", summarize(trial))
                if trial.phase == TrialPhase.FAILED:
                    show_failure(trial)

    return listener


def log_warnings(event: events.Event) -> None:
    """The listener of a forwarded trial. Its experiment's run reports all the rest."""
    if isinstance(event, events.Warned):
        get_run_logger().warning("%s", event.message)
