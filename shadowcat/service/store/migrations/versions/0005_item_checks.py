"""The latest check of each test's items."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "item_checks",
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column("checked", sa.Double, nullable=False),
        sa.Column("activity", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
    )
