"""Experiments, their trials, and the claims and journal of whatever changes a cluster."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    instant = sa.DateTime(timezone=True)
    op.create_table(
        "definitions",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("document", sa.JSON, nullable=False),
    )
    op.create_table(
        "experiments",
        sa.Column("id", sa.Integer, primary_key=True),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("uid", "cluster", "namespace", "name", "wanted", "phase", "message")
        ),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("recommendation", sa.JSON),
        sa.Column("created_at", instant, nullable=False),
        sa.UniqueConstraint("name", "namespace", "cluster", "round", name="one_round"),
    )
    op.create_table(
        "trials",
        sa.Column("experiment_id", sa.Integer, sa.ForeignKey("experiments.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("fault", sa.Text),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("role", "namespace", "phase", "reason", "message", "logs")
        ),
        *(
            sa.Column(name, sa.JSON, nullable=False)
            for name in ("assignments", "values", "conditions", "patch_operations")
        ),
        *(
            sa.Column(name, instant)
            for name in ("started_at", "finished_at", "start_time", "completion_time")
        ),
    )
    op.create_table(
        "claims",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("holder", sa.JSON),
        sa.Column("heartbeat_at", instant, nullable=False),
    )
    op.create_table(
        "journal",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("entry", sa.JSON, nullable=False),
        sa.UniqueConstraint("subject", "key", name="one_entry"),
    )
