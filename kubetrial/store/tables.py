"""The tables as the latest migration leaves them. A test holds the two together."""

from datetime import UTC, datetime

import sqlalchemy as sa

REVISION = "0007"


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so it is put back on reading."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.astimezone(UTC) if value else None

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


metadata = sa.MetaData()

definitions = sa.Table(
    "definitions",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("document", sa.JSON, nullable=False),
)

experiments = sa.Table(
    "experiments",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("uid", sa.Text, nullable=False),
    sa.Column("cluster", sa.Text, nullable=False),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("definition", sa.JSON, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("wanted", sa.Text, nullable=False),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("recommendation", sa.JSON),
    sa.Column("obstacle", sa.Text, nullable=False, server_default=""),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.UniqueConstraint("name", "namespace", "cluster", "round", name="one_round"),
)

trials = sa.Table(
    "trials",
    metadata,
    sa.Column("experiment_id", sa.ForeignKey("experiments.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("assignments", sa.JSON, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("fault", sa.Text),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("logs", sa.Text, nullable=False),
    sa.Column("values", sa.JSON, nullable=False),
    sa.Column("conditions", sa.JSON, nullable=False),
    sa.Column("patch_operations", sa.JSON, nullable=False),
    sa.Column("started_at", UtcDateTime),
    sa.Column("finished_at", UtcDateTime),
    sa.Column("start_time", UtcDateTime),
    sa.Column("completion_time", UtcDateTime),
    sa.Column("requested", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("context", sa.Text, nullable=False, server_default=""),
    sa.Column("usage", sa.JSON(none_as_null=True)),
    sa.Column("pod_counts", sa.JSON(none_as_null=True)),
    sa.Column("startup_seconds", sa.Float),
    sa.Column("load", sa.JSON(none_as_null=True)),
    sa.Column("load_report", sa.JSON(none_as_null=True)),
    sa.Column("sandbox", sa.JSON(none_as_null=True)),
    sa.Column("broken_metric", sa.Text, nullable=False, server_default=""),
)

fingerprints = sa.Table(
    "fingerprints",
    metadata,
    sa.Column("experiment_id", sa.ForeignKey("experiments.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("inputs", sa.Text, nullable=False, index=True),
    sa.Column("targets", sa.Text, nullable=False),
)

hostings = sa.Table(
    "hostings",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("uid", sa.Text, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("context", sa.Text),
    sa.Column("desired", sa.JSON, nullable=False),
    sa.Column("serving", sa.JSON),
    sa.Column("previous", sa.JSON),
    sa.Column("failure", sa.Text, nullable=False),
    sa.Column("traces", sa.JSON, nullable=False),
    sa.Column("experiment", sa.Text, nullable=False),
    sa.Column("wanted", sa.Text, nullable=False),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("promoted_at", UtcDateTime, nullable=False),
    sa.Column("record", sa.JSON, nullable=False),
    sa.Column("standing", sa.JSON, nullable=False),
)

claims = sa.Table(
    "claims",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("uid", sa.Text, nullable=False),
    sa.Column("epoch", sa.Integer, nullable=False),
    sa.Column("holder", sa.JSON(none_as_null=True)),
    sa.Column("heartbeat_at", UtcDateTime, nullable=False),
)

delegations = sa.Table(
    "delegations",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("terms", sa.JSON, nullable=False),
    sa.Column("holder", sa.JSON(none_as_null=True)),
    sa.Column("beats", sa.Integer, nullable=False),
    sa.Column("doing", sa.Text, nullable=False),
    sa.Column("recalled", sa.Boolean, nullable=False),
    sa.Column("ended", sa.Boolean, nullable=False),
)

journal = sa.Table(
    "journal",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("entry", sa.JSON, nullable=False),
    sa.UniqueConstraint("subject", "key", name="one_entry"),
)
