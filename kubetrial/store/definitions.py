"""The experiments and schedulers that flows are given by name, as their files may hold Secrets.

All are rows of one table. `NAME@DIGEST` is one version of an experiment, and `NAME` a copy of the
last that was saved. Rows that start with `@saved:` say when a version was saved and for which
cluster and namespace, so that namesakes are told apart.
Rows that start with `@fleet:` are the records of fleet runs.
"""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from kubetrial.errors import InputError
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.scheduling import Scheduling
from kubetrial.store.records import Identity, Record
from kubetrial.store.tables import definitions, experiments

_SCHEDULER = "@scheduler:"
_SAVED = "@saved:"
_FLEET = "@fleet:"


class SavedVersion(Record):
    """Says that one version of an experiment was saved for one cluster and namespace."""

    version: str
    cluster: str
    """Empty if it was saved from a file, for no cluster in particular."""
    namespace: str
    at: datetime

    @property
    def key(self) -> str:
        return f"{_SAVED}{self.version} {self.cluster} {self.namespace}"

    @property
    def place(self) -> tuple[str, str]:
        return self.cluster, self.namespace

    def overlaps(self, other: "SavedVersion") -> bool:
        """Whether the two may be for one cluster and namespace. An empty one matches any."""
        return all(a == b or not (a and b) for a, b in zip(self.place, other.place, strict=True))


def save(
    connection: sa.Connection, name: str, document: Object, where: Identity | None, at: datetime
) -> str:
    declared = dig(document, "metadata", "namespace", default="")
    cluster, namespace = (where.cluster, where.namespace) if where else ("", declared)
    version = _put_version(connection, name, document)
    saved = SavedVersion(version=version, cluster=cluster, namespace=namespace, at=at)
    _put(connection, saved.key, saved.to_object())
    return version


def find(connection: sa.Connection, name: str, cluster: str, namespace: str) -> Object | None:
    if name.startswith("@"):
        return None
    if history := _history(connection, name):
        name = _choose(name, history, cluster, namespace)
    return _document(connection, name)


def plain_names(connection: sa.Connection) -> list[str]:
    query = sa.select(definitions.c.name).where(~definitions.c.name.contains("@"))
    return sorted(connection.scalars(query))


def save_scheduling(connection: sa.Connection, scheduling: Scheduling) -> str:
    return _put_version(connection, _SCHEDULER + scheduling.name, scheduling.to_object())


def find_scheduling(connection: sa.Connection, name: str) -> Scheduling | None:
    document = _document(connection, name) if name.startswith(_SCHEDULER) else None
    return Scheduling.model_validate(document) if document else None


def save_fleet(connection: sa.Connection, key: str, document: Object) -> None:
    _put(connection, _FLEET + key, document)


def fleets(connection: sa.Connection) -> list[Object]:
    return list(_starting_with(connection, _FLEET).values())


def delete_versions(connection: sa.Connection, identity: Identity) -> None:
    """Delete what was saved for an experiment whose rounds are still stored, but no namesake's."""
    name, here = identity.name, (identity.cluster, identity.namespace)
    history, versions = _history(connection, name), _starting_with(connection, f"{name}@")
    rounds = connection.execute(experiments.select().where(experiments.c.name == name)).all()
    has_namesakes = any((row.cluster, row.namespace) != here for row in rounds)

    def is_kept(version: str) -> bool:
        if places := {s.place for s in history if s.version == version and s.cluster}:
            return places != {here}
        declared = dig(versions[version], "metadata", "namespace", default=identity.namespace)
        return has_namesakes or declared != identity.namespace

    kept = list(filter(is_kept, versions))
    staying = [saved for saved in history if saved.place != here and saved.version in kept]
    deleted = [*versions.keys() - kept, *(saved.key for saved in history if saved not in staying)]
    if _document(connection, name) not in [versions[version] for version in kept]:
        deleted.append(name)
    connection.execute(definitions.delete().where(definitions.c.name.in_(deleted)))
    if kept and name in deleted:
        _put(connection, name, versions[staying[-1].version if staying else kept[-1]])


def _choose(name: str, history: Sequence[SavedVersion], cluster: str, namespace: str) -> str:
    """The last version saved for that cluster and namespace or, with none, for any other."""
    history = [saved for saved in history if saved.cluster in ("", cluster)] or history
    if namespace:
        history = [saved for saved in history if saved.namespace in ("", namespace)] or history
    last = history[-1]
    # An earlier version still counts if nothing has been saved for its namespace since.
    alternatives = [
        saved
        for index, saved in enumerate(history[:-1])
        if saved.version != last.version and not any(map(saved.overlaps, history[index + 1 :]))
    ]
    if alternatives:
        listed = "".join(
            f"\n  {saved.version} for {' on '.join(filter(None, saved.place[::-1]))}"
            for saved in (*alternatives, last)
        )
        raise InputError(f"{name} could be any of these; give one, or a namespace:{listed}")
    return last.version


def _history(connection: sa.Connection, name: str) -> list[SavedVersion]:
    """Oldest first."""
    rows = _starting_with(connection, f"{_SAVED}{name}@").values()
    return sorted(map(SavedVersion.model_validate, rows), key=lambda saved: saved.at)


def _starting_with(connection: sa.Connection, prefix: str) -> dict[str, Object]:
    query = definitions.select().where(definitions.c.name.startswith(prefix, autoescape=True))
    rows = connection.execute(query.order_by(definitions.c.name))
    return {row.name: row.document for row in rows if row.name.startswith(prefix)}


def _document(connection: sa.Connection, name: str) -> Object | None:
    query = sa.select(definitions.c.document).where(definitions.c.name == name)
    document: Object | None = connection.scalar(query)
    return document


def _put_version(connection: sa.Connection, name: str, document: Object) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    for each in (version := f"{name}@{digest[:10]}", name):
        _put(connection, each, document)
    return version


def _put(connection: sa.Connection, name: str, document: Object) -> None:
    connection.execute(definitions.delete().where(definitions.c.name == name))
    connection.execute(definitions.insert().values(name=name, document=document))
