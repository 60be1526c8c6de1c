"""The results that were promoted, and what has become of each."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "deliveries",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("cluster", "namespace", "name")),
        sa.Column("promoted_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("record", "standing")),
    )
