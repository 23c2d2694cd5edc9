"""Keys, versions, exposure counts, calendars, sessions and answers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _catalogue()
    _operations()
    _sessions()


def _catalogue() -> None:
    op.create_table(
        "versions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("test", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("published", sa.Double, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("files", sa.Text, nullable=False),
        sa.UniqueConstraint("test", "number", name="versions_number"),
    )
    op.create_table(
        "ledgers",
        sa.Column("version_id", sa.Integer, sa.ForeignKey("versions.id"), primary_key=True),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("examinees", sa.Integer, nullable=False),
        sa.Column("given", sa.LargeBinary, nullable=False),
        sa.Column("learned", sa.LargeBinary, nullable=False),
    )


def _operations() -> None:
    op.create_table(
        "access_keys",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("revoked", sa.Double),
        sa.UniqueConstraint("digest", name="access_keys_digest"),
    )
    op.create_table(
        "withdrawals",
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column("item", sa.Text, primary_key=True),
        sa.Column("withdrawn", sa.Double, nullable=False),
    )
    op.create_table(
        "windows",
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("opens", sa.Double),
        sa.Column("closes", sa.Double),
        sa.Column("site", sa.Text),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("target_version", sa.Integer),
    )


def _sessions() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("test", sa.Text, nullable=False),
        sa.Column("version_id", sa.Integer, sa.ForeignKey("versions.id"), nullable=False),
        sa.Column("examinee", sa.Text, nullable=False),
        sa.Column("site", sa.Text),
        sa.Column("covariates", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("started", sa.Double, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("item", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("estimate", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.UniqueConstraint("idempotency_key", name="sessions_idempotency_key"),
    )
    op.create_index("sessions_examinee", "sessions", ["examinee"])
    op.create_index("sessions_started", "sessions", ["test", "started"])
    op.create_index("sessions_reason", "sessions", ["reason", "test"])
    op.create_table(
        "answers",
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("score", sa.Integer, nullable=False),
        sa.Column("seconds", sa.Double),
        sa.Column("scored", sa.Boolean, nullable=False),
        sa.Column("answered", sa.Double, nullable=False),
        sa.Column("estimate", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
