"""The phases and roles of records. Their values are stored and printed, so they never change."""

from enum import StrEnum


class TrialRole(StrEnum):
    """Why a trial is run."""

    BASELINE = "baseline"
    SEARCH = "search"
    CONFIRM = "confirm"


class TrialPhase(StrEnum):
    """How far a trial has come."""

    CREATED = "Created"
    SETTING_UP = "Setting up"
    PATCHING = "Patching"
    WAITING = "Waiting"
    RUNNING = "Running"
    CAPTURING = "Capturing"
    COMPLETED = "Completed"
    FAILED = "Failed"
    RETRYING = "Retrying"
    INTERRUPTED = "Interrupted"


class ExperimentPhase(StrEnum):
    """How far an experiment has come. `RESTORING` is announced, but never stored."""

    CREATED = "Created"
    RUNNING = "Running"
    PAUSING = "Pausing"
    PAUSED = "Paused"
    RESTORING = "Restoring"
    COMPLETED = "Completed"
    FAILED = "Failed"
    STOPPED = "Stopped"
    FREED = "Freed"
    DESTROYED = "Destroyed"


class HostingPhase(StrEnum):
    """What is happening to a hosting deployment."""

    CREATED = "Created"
    RECONCILING = "Reconciling"
    IN_SERVICE = "InService"
    UNDER_EXPERIMENT = "UnderExperiment"
    PAUSED = "Paused"
    DELETING = "Deleting"
    FAILED = "Failed"
    STOPPED = "Stopped"
    FREED = "Freed"
    DESTROYED = "Destroyed"
