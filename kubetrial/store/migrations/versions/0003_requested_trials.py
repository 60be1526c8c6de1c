"""Trials whose assignments a user gave."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column(
        "trials", sa.Column("requested", sa.Boolean, nullable=False, server_default=sa.false())
    )
