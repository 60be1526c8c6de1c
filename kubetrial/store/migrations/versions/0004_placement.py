"""Trials in other contexts, results that may be reused, and trials that run on a work pool."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("trials", sa.Column("context", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "fingerprints",
        sa.Column("experiment_id", sa.Integer, sa.ForeignKey("experiments.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("inputs", sa.Text, nullable=False, index=True),
        sa.Column("targets", sa.Text, nullable=False),
    )
    op.create_table(
        "warrants",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("subject", "doing")),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.Column("holder", sa.JSON),
        sa.Column("beats", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("recalled", "ended")),
    )
