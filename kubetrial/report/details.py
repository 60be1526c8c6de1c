"""All that is known of one trial, for a person to read."""

from kubetrial.files.syntax import as_yaml
from kubetrial.report.summary import describe, number, span
from kubetrial.report.timing import seconds_by_step
from kubetrial.report.usage import usage_lines
from kubetrial.store import TrialRecord


def details(trial: TrialRecord) -> dict[str, str]:
    """Texts by title, without those that would be empty."""
    values = (
        f"{value.name}={number(value.value)}" + (f" ± {number(value.error)}" if value.error else "")
        for value in trial.values
    )
    patches = {
        f"Patch {index} to {each.target_ref['kind']} {each.target_ref['name']}".strip(): each.data
        for index, each in enumerate(trial.patch_operations, start=1)
    }
    found = {
        "Trial": f"{trial.number} ({trial.role})",
        "Phase": trial.phase,
        "Reason": trial.reason + (f" (the {trial.fault}'s fault)" if trial.fault else ""),
        "Message": trial.message,
        "Settings": describe(trial.assignments),
        "Values": ", ".join(values),
        "Usage": "\n".join(f"{name}: {text}" for name, text in usage_lines([trial]).items()),
        "Namespace": trial.namespace,
        "Attempts": str(trial.attempt) if trial.attempt > 1 else "",
        "Started": trial.started_at.isoformat(timespec="seconds") if trial.started_at else "",
        "Time": ", ".join(f"{step} {span(s)}" for step, s in seconds_by_step([trial]).items()),
        **{
            t: data if isinstance(data, str) else as_yaml(data)
            for t, data in patches.items()
            if data
        },
        "Logs": trial.logs,
    }
    return {title: text.rstrip() for title, text in found.items() if text}
