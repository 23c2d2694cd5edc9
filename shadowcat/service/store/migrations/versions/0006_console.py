"""The log of changes, the console's sign-ins, and running totals for its pages."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("made", sa.Double, nullable=False),
        sa.Column("via", sa.Text, nullable=False),
        sa.Column("key_id", sa.Integer, sa.ForeignKey("access_keys.id")),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("test", sa.Text),
        sa.Column("what", sa.Text, nullable=False),
    )
    op.create_index("changes_test", "changes", ["test", "id"])
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key_digest", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_table(
        "sent_forms",
        sa.Column("form", sa.Text, primary_key=True),
        sa.Column("sent", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
    )
    _totals()


def _totals() -> None:
    op.create_table(
        "endings",
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column("reason", sa.Text, primary_key=True),
        sa.Column("sessions", sa.Integer, nullable=False),
        sa.Column("timeouts", sa.Integer, nullable=False),
    )
    op.execute(
        "INSERT INTO endings SELECT test, reason, count(*), sum(timeouts) FROM sessions"
        " WHERE reason IS NOT NULL GROUP BY test, reason"
    )
    since = sa.Column("answers_since", sa.Integer, nullable=False, server_default="0")
    op.add_column("withdrawals", since)
    # A withdrawal reaches its own name, the calendars that hold that, and all their pools.
    op.execute(
        """
        UPDATE withdrawals SET answers_since = (
            SELECT count(*) FROM sessions JOIN answers ON answers.session_id = sessions.id
            WHERE answers.item = withdrawals.item
            AND sessions.updated > withdrawals.withdrawn
            AND answers.answered > withdrawals.withdrawn
            AND sessions.test IN (
                SELECT withdrawals.test
                UNION SELECT pools.test FROM pools WHERE pools.pool = withdrawals.test
                UNION SELECT other.pool FROM pools JOIN pools AS other ON other.test = pools.test
                WHERE withdrawals.test IN (pools.test, pools.pool)
            )
        )
        """
    )
