"""The truth about every experiment and hosting deployment: SQLite by default, PostgreSQL by URL."""

from kubetrial.store.claims import Busy, Claim, heartbeat, holder_of, refuse_if_claimed
from kubetrial.store.database import Database, StoreError
from kubetrial.store.experiments import Experiments
from kubetrial.store.fingerprints import Fingerprint, Fingerprints, Precedent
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
from kubetrial.store.warrants import Deputy, Standing, Terms, Warrant

__all__ = [
    "LOCAL",
    "Busy",
    "Claim",
    "Condition",
    "ConditionType",
    "Database",
    "Deputy",
    "Entry",
    "ExperimentRecord",
    "Experiments",
    "Fingerprint",
    "Fingerprints",
    "HostingRecord",
    "Hostings",
    "Identity",
    "Journal",
    "PatchOperation",
    "Precedent",
    "Role",
    "Settings",
    "Standing",
    "StoreError",
    "Terms",
    "Trace",
    "TrialRecord",
    "TrialValue",
    "Trials",
    "Wanted",
    "Warrant",
    "heartbeat",
    "holder_of",
    "now",
    "refuse_if_claimed",
]
