"""Reservations, the pools of calendars, further keys of starts, and how tests ended.

The counts themselves depend on each version's model, so `ledgers.upgrade` brings them up to date.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("ledgers", sa.Column("stamp", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("ledgers", sa.Column("ids", sa.Text, nullable=False, server_default=""))
    for name in ("reserved", "waiting"):
        op.add_column("ledgers", sa.Column(name, sa.LargeBinary, nullable=False, server_default=""))
    op.create_table(
        "rejoins",
        sa.Column("idempotency_key", sa.Text, primary_key=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id"), nullable=False),
    )
    _pools()
    _endings()


def _pools() -> None:
    """A calendar has the pools that it names, and those from its files that it has served."""
    op.create_table(
        "pools",
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column("pool", sa.Text, primary_key=True),
    )
    op.execute(
        """
        INSERT INTO pools (test, pool)
        SELECT test, target FROM windows
        UNION SELECT sessions.test, versions.test
        FROM sessions JOIN versions ON versions.id = sessions.version_id
        WHERE versions.origin = 'calendar' AND sessions.test IN (SELECT test FROM windows)
        """
    )


def _endings() -> None:
    complete = sa.Column("complete", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("sessions", complete)
    op.add_column("sessions", sa.Column("timeouts", sa.Integer, nullable=False, server_default="0"))
    op.execute(
        "UPDATE sessions SET complete = TRUE"
        " WHERE format = 1 AND reason NOT IN ('time-out', 'expired', 'operator')"
    )
    connection = op.get_bind()
    slow = sa.text("SELECT id, state FROM sessions WHERE format = 1 AND state NOT LIKE :none")
    for session, state in connection.execute(slow, {"none": '%"timeouts":0}'}).all():
        connection.execute(
            sa.text("UPDATE sessions SET timeouts = :timeouts WHERE id = :id"),
            {"timeouts": json.loads(state)["timeouts"], "id": session},
        )
