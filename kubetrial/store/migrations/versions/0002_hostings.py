"""The desired specs of hosting deployments."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "hostings",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("cluster", "namespace", "name")),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("uid", "target", "failure", "experiment", "wanted", "phase", "message")
        ),
        sa.Column("context", sa.Text),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("desired", "traces")),
        *(sa.Column(name, sa.JSON) for name in ("serving", "previous")),
    )
