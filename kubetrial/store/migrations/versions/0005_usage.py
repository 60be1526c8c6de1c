"""What the application used in each trial. Earlier trials have null: it is unknown."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("trials", sa.Column("usage", sa.JSON))
    op.add_column("trials", sa.Column("pod_counts", sa.JSON))
    op.add_column("trials", sa.Column("startup_seconds", sa.Float))
