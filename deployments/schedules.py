"""Schedules. They live in Prefect's database, where the UI can edit them and restarts keep them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule, RRuleSchedule
from pydantic import ValidationError

from kubetrial.deployments.definitions import EXPORTS, deployed, deployment
from kubetrial.deployments.forms import FormChoices
from kubetrial.errors import InputError
from kubetrial.prefect_internals import call_sync, next_cron_time
from kubetrial.spec.base import parse_duration
from kubetrial.spec.objects import Object

Timing = CronSchedule | IntervalSchedule

_DEFAULTS = {"model-reconcile": "5m", "sweep": "10m", "verify": "15m"}
_SHORTEST = 10  # seconds, as each run is a process that takes several to start
_LEAD = timedelta(seconds=15)  # in which Prefect's scheduler notices a new schedule


@dataclass(frozen=True)
class Schedule:
    """One schedule of one of our flows, as `kubetrial schedules` lists it."""

    name: str
    flow: str
    when: str
    active: bool
    parameters: Object


def every(duration: str) -> IntervalSchedule:
    """An interval whose first run is in a moment."""
    days, rest = re.fullmatch(r"(?:(\d+)d)?(.*)", duration.strip(), re.DOTALL).groups()  # type: ignore[union-attr]
    try:
        seconds = int(days or 0) * 86400 + (parse_duration(rest) if rest or not days else 0)
        if seconds >= _SHORTEST:
            first = datetime.now(UTC) + _LEAD
            return IntervalSchedule(interval=timedelta(seconds=seconds), anchor_date=first)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"{duration!r} is not an interval of {_SHORTEST} seconds or more, such as 90s, 12h or 7d"
    )


def cron(expression: str, timezone: str | None) -> CronSchedule:
    try:
        schedule = CronSchedule(cron=expression, timezone=timezone or "UTC")
        next_cron_time(expression)
        return schedule
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("timezone",):
            raise InputError(f"{timezone!r} is not a time zone such as Europe/Paris") from None
        raise InputError(f"{expression!r} is not a cron expression such as '0 3 * * 1'") from None
    except ValueError:
        raise InputError(f"{expression!r} names a date that never comes; correct it") from None


def ensure_deployed(client: SyncPrefectClient, flow: str) -> UUID:
    """A deployment's default schedule comes with it once, so that a removed one stays removed."""
    if found := deployed(client, flow):
        return found.id
    created: UUID = call_sync(deployment(flow, FormChoices([], [], [])).apply)
    if flow in _DEFAULTS:
        put(client, flow, flow, every(_DEFAULTS[flow]), {})
    return created


def put(client: SyncPrefectClient, flow: str, name: str, when: Timing, parameters: Object) -> str:
    """Add a schedule, in place of any of that name in the same context. Returns its name."""
    deployment_id, context = ensure_deployed(client, flow), parameters.get("context")
    named = {each.slug: each for each in client.read_deployment_schedules(deployment_id)}
    elsewhere = name in named and (named[name].parameters or {}).get("context") != context
    if context and (elsewhere or f"{name}@{context}" in named):
        name = f"{name}@{context}"
    if name in named:
        client.delete_deployment_schedule(deployment_id, named[name].id)
    created = DeploymentScheduleCreate(schedule=when, slug=name, parameters=parameters)
    # Prefect 3.4's `create_deployment_schedules` takes no name and no parameters.
    client.request(
        "POST",
        "/deployments/{id}/schedules",
        path_params={"id": deployment_id},
        json=[created.model_dump(mode="json", exclude_unset=True)],
    )
    return name


def listed(client: SyncPrefectClient) -> list[Schedule]:
    return [
        Schedule(_name(each), flow, _describe(each), each.active, each.parameters or {})
        for flow, _, each in _all(client)
    ]


def remove(client: SyncPrefectClient, name: str) -> str:
    """`name` may leave out the namespace where that is unambiguous. Returns the whole name."""
    known = _all(client)
    found = [entry for entry in known if name == _name(entry[2])] or [
        entry for entry in known if name == _name(entry[2]).partition("/")[2]
    ]
    if len(found) != 1:
        names = ", ".join(_name(schedule) for _, _, schedule in found or known) or "none"
        problem = "could be any of" if found else "is not among the schedules"
        raise InputError(f"{name} {problem}: {names}")
    _, deployment_id, schedule = found[0]
    client.delete_deployment_schedule(deployment_id, schedule.id)
    return _name(schedule)


def _all(client: SyncPrefectClient) -> list[tuple[str, UUID, DeploymentSchedule]]:
    found = {flow: each for flow in EXPORTS if (each := deployed(client, flow))}
    return [(flow, each.id, entry) for flow, each in found.items() for entry in each.schedules]


def _name(schedule: DeploymentSchedule) -> str:
    return schedule.slug or str(schedule.id)[:8]  # one made in the UI may have no name


def _describe(schedule: DeploymentSchedule) -> str:
    match schedule.schedule:
        case CronSchedule(cron=expression, timezone=timezone):
            return f"{expression} ({timezone or 'UTC'})"
        case IntervalSchedule(interval=interval):
            minutes, seconds = divmod(interval.seconds, 60)
            parts = zip((interval.days, *divmod(minutes, 60), seconds), "dhms", strict=True)
            return "every " + "".join(f"{count}{unit}" for count, unit in parts if count)
        case RRuleSchedule(rrule=rule):
            return rule
    return "never"
