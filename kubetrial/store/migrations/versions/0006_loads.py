"""Each trial's load and broken bound, a plain name for delegations, and where versions belong."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_definitions = sa.table("definitions", sa.column("name"), sa.column("document", sa.JSON))
_experiments = sa.table(
    "experiments",
    *map(sa.column, ("name", "cluster", "namespace")),
    sa.column("definition", sa.JSON),
)


def upgrade() -> None:
    op.add_column("trials", sa.Column("load", sa.JSON))
    op.add_column("trials", sa.Column("load_report", sa.JSON))
    op.add_column("trials", sa.Column("broken_metric", sa.Text, nullable=False, server_default=""))
    op.add_column("trials", sa.Column("sandbox", sa.JSON))
    op.add_column("experiments", sa.Column("obstacle", sa.Text, nullable=False, server_default=""))
    op.rename_table("warrants", "delegations")
    place_saved_versions(op.get_bind())


def place_saved_versions(connection: sa.Connection) -> None:
    """Record the cluster and namespace of each saved version, from the rounds that ran it.

    Revision 0004 kept no such record, and a purge needs it to spare a namesake's versions.
    """
    documents = {row.name: row.document for row in connection.execute(_definitions.select())}
    rounds = connection.execute(_experiments.select()).all()

    def record(version: str, cluster: str, namespace: str, day: int) -> None:
        key = f"@saved:{version} {cluster} {namespace}"
        if key not in recorded:
            recorded.add(key)
            at = datetime(2000, 1, day, tzinfo=UTC).isoformat()  # before all that has a real time
            saved = {"version": version, "cluster": cluster, "namespace": namespace, "at": at}
            connection.execute(_definitions.insert().values(name=key, document=saved))

    recorded = {key for key in documents if key.startswith("@saved:")}
    placed = {documents[key]["version"] for key in recorded}
    for version, document in documents.items():
        name, _, digest = version.partition("@")
        if not name or not digest or version in placed:
            continue
        for row in rounds:
            if row.name == name and _comparable(row.definition) == _comparable(document):
                record(version, row.cluster, row.namespace, day=1)
        if document == documents.get(name):  # The plain name goes on meaning this one everywhere.
            record(version, "", "", day=2)


def _comparable(document: dict[str, Any]) -> dict[str, Any]:
    """The document without the fields that a run may override."""
    return document | {"spec": document.get("spec", {}) | {"budget": None, "replicas": None}}
