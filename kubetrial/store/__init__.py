"""The truth about every experiment and hosting deployment: SQLite by default, PostgreSQL by URL."""

from kubetrial.store.claims import Busy, Claim, heartbeat, holder_of, refuse_if_claimed
from kubetrial.store.database import Database, StoreError
from kubetrial.store.experiments import Experiments
from kubetrial.store.hostings import HostingRecord, Hostings, Trace
from kubetrial.store.journal import Entry, Journal
from kubetrial.store.records import (
    LOCAL,
    Condition,
    ConditionType,
    ExperimentRecord,
    Identity,
    PatchOperation,
    Role,
    Settings,
    TrialRecord,
    TrialValue,
    Wanted,
    now,
)
from kubetrial.store.trials import Trials

__all__ = [
    "LOCAL",
    "Busy",
    "Claim",
    "Condition",
    "ConditionType",
    "Database",
    "Entry",
    "ExperimentRecord",
    "Experiments",
    "HostingRecord",
    "Hostings",
    "Identity",
    "Journal",
    "PatchOperation",
    "Role",
    "Settings",
    "StoreError",
    "Trace",
    "TrialRecord",
    "TrialValue",
    "Trials",
    "Wanted",
    "heartbeat",
    "holder_of",
    "now",
    "refuse_if_claimed",
]
