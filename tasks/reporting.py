"""A run's events as Prefect sees them: log lines, and events that automations can use."""

from prefect import get_run_logger
from prefect.events import emit_event

from kubetrial.control import events
from kubetrial.report import as_json, summarize
from kubetrial.store import Identity


def prefect_sink(identity: Identity) -> events.Sink:
    """Emits `kubetrial.experiment.<phase>` and `kubetrial.trial.<phase>` at each transition."""
    experiment = f"{identity.namespace or identity.cluster}.{identity.name}"
    phases: dict[int, str] = {}

    def emit(kind: str, name: str, phase: str, payload: dict[str, object]) -> None:
        resource = {
            "prefect.resource.id": f"kubetrial.{kind}.{name}",
            "prefect.resource.name": name,
            "kubetrial.experiment": identity.name,
            "kubetrial.cluster": identity.cluster,
        }
        emit_event(f"kubetrial.{kind}.{phase.lower().replace(' ', '-')}", resource, payload=payload)

    def sink(event: events.Event) -> None:
        log = get_run_logger()
        match event:
            case events.Planned(plan):
                log.info("Using %s%s", plan.where, "".join(f"\n{a}" for a in plan.actions))
                for warning in plan.warnings:
                    log.warning("%s", warning)
            case events.Warned(message):
                log.warning("%s", message)
            case events.PhaseChanged(phase, message):
                log.info("%s%s", phase, message and f": {message}")
                emit("experiment", experiment, phase, {"message": message})
            case events.TrialChanged(trial) if phases.get(trial.number) != trial.phase:
                phases[trial.number] = trial.phase
                facts = as_json(trial)
                keys = ("number", "role", "assignments", "values", "reason", "message")
                emit(
                    "trial",
                    f"{experiment}.{trial.number}",
                    trial.phase,
                    {k: facts[k] for k in keys},
                )
                if trial.decided or trial.reason:
                    log.info("%s", summarize(trial))

    return sink
