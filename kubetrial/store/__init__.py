"""The record of every experiment and hosting deployment: SQLite by default, PostgreSQL by URL.

Read `records.py` first, for what is stored. `database.py` opens the store, `locks.py` keeps two
runs apart, and `journal.py` holds what a run has yet to undo.
"""

from kubetrial.store.database import Database, StoreError
from kubetrial.store.delegations import DelegatedLock, DelegatedTrial, Delegation, DelegationStatus
from kubetrial.store.experiments import Experiments, Trials
from kubetrial.store.fingerprints import CachedTrial, Fingerprint, Fingerprints
from kubetrial.store.hostings import HostingLocation, HostingRecord, Hostings
from kubetrial.store.journal import Journal, JournalEntry
from kubetrial.store.locks import Busy, RunLock, heartbeat, holder_of, refuse_if_locked
from kubetrial.store.records import (
    LOCAL,
    Condition,
    ConditionType,
    ExperimentPhase,
    ExperimentRecord,
    HostingPhase,
    Identity,
    PatchOperation,
    RunSettings,
    TrialPhase,
    TrialRecord,
    TrialRole,
    TrialValue,
    Wanted,
    now,
)
