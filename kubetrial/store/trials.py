"""Reading and writing one experiment's trials."""

from typing import Any

from kubetrial.store.database import Database
from kubetrial.store.locks import RunLock
from kubetrial.store.records import TrialRecord
from kubetrial.store.tables import trials


class Trials:
    """Reads and writes the trials of one round of an experiment."""

    def __init__(self, database: Database, experiment_id: int) -> None:
        self._database = database
        self._id = experiment_id
        self._all = trials.select().where(trials.c.experiment_id == experiment_id)

    def all(self) -> list[TrialRecord]:
        with self._database.reading() as connection:
            rows = connection.execute(self._all.order_by(trials.c.number)).mappings()
            return [TrialRecord.model_validate(dict(row)) for row in rows]

    def get(self, number: int) -> TrialRecord:
        with self._database.reading() as connection:
            row = connection.execute(self._all.where(trials.c.number == number)).mappings().one()
            return TrialRecord.model_validate(dict(row))

    def save(self, lock: RunLock, trial: TrialRecord) -> None:
        """Write the whole trial at once, so that no verdict is stored without its values."""
        row = (trials.c.experiment_id == self._id) & (trials.c.number == trial.number)
        columns = _columns(trial)
        with lock.writing() as connection:
            if not connection.execute(trials.update().where(row).values(columns)).rowcount:
                connection.execute(trials.insert().values(experiment_id=self._id, **columns))


def _columns(trial: TrialRecord) -> dict[str, Any]:
    def stored(value: Any) -> Any:
        if isinstance(value, tuple):
            return [record.model_dump(mode="json", by_alias=True) for record in value]
        # PostgreSQL refuses NUL in text, and a program's output may have any byte.
        return value.replace("\0", "") if isinstance(value, str) else value

    return {name: stored(value) for name, value in trial}
