"""The tables. Any change here needs a migration in `migrations/versions`.

Times are seconds since 1970, UTC. JSON is kept as text, which gives every float back exactly.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    case,
)

from shadowcat.service.refusals import Code, Refusal

FORMAT = 2
"""The layout of the JSON and the arrays that this release writes, kept in each `format` column."""


def check_format(number: int) -> None:
    """A row in a layout that is not known must be neither read nor overwritten."""
    if not 1 <= number <= FORMAT:
        raise Refusal(
            Code.LATER_FORMAT,
            f"a later release of shadowcat has stored this data, in format {number}",
            "use that release, or restore a backup from before it",
        )


metadata = MetaData()

keys = Table(
    "access_keys",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
    UniqueConstraint("digest", name="access_keys_digest"),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("test", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("origin", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("published", Double, nullable=False),
    Column("format", Integer, nullable=False),
    Column("files", Text, nullable=False),
    UniqueConstraint("test", "number", name="versions_number"),
)

ledgers = Table(
    "ledgers",
    metadata,
    Column("version_id", ForeignKey("versions.id"), primary_key=True),
    Column("format", Integer, nullable=False),
    Column("examinees", Integer, nullable=False),
    Column("given", LargeBinary, nullable=False),
    Column("learned", LargeBinary, nullable=False),
    Column("stamp", BigInteger, nullable=False),
    Column("ids", Text, nullable=False),
    Column("reserved", LargeBinary, nullable=False),
    Column("waiting", LargeBinary, nullable=False),
)

withdrawals = Table(
    "withdrawals",
    metadata,
    Column("test", Text, primary_key=True),
    Column("item", Text, primary_key=True),
    Column("withdrawn", Double, nullable=False),
)

windows = Table(
    "windows",
    metadata,
    Column("test", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("opens", Double),
    Column("closes", Double),
    Column("site", Text),
    Column("target", Text, nullable=False),
    Column("target_version", Integer),
)

# Every pool that the calendar of a test has had, in force or resting.
pools = Table(
    "pools",
    metadata,
    Column("test", Text, primary_key=True),
    Column("pool", Text, primary_key=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("test", Text, nullable=False),
    Column("version_id", ForeignKey("versions.id"), nullable=False),
    Column("examinee", Text, nullable=False),
    Column("site", Text),
    Column("covariates", Text),
    Column("idempotency_key", Text),
    Column("request_digest", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("position", Integer, nullable=False),
    # The last item shown, while it has no answer. It stays if the session is cut short.
    Column("item", Text),
    Column("reason", Text),
    Column("format", Integer, nullable=False),
    Column("estimate", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("timeouts", Integer, nullable=False),
    UniqueConstraint("idempotency_key", name="sessions_idempotency_key"),
    Index("sessions_examinee", "examinee"),
    Index("sessions_started", "test", "started"),
    Index("sessions_reason", "reason", "test"),
)

SAT = sessions.c.position > case((sessions.c.reason.is_(None), 1), else_=0)
"""Whether a session has an answer."""

# The keys of starts that were given a session already open.
rejoins = Table(
    "rejoins",
    metadata,
    Column("idempotency_key", Text, primary_key=True),
    Column("request_digest", Text, nullable=False),
    Column("session_id", ForeignKey("sessions.id"), nullable=False),
)

answers = Table(
    "answers",
    metadata,
    Column("session_id", ForeignKey("sessions.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("item", Text, nullable=False),
    Column("score", Integer, nullable=False),
    Column("seconds", Double),
    Column("scored", Boolean, nullable=False),
    Column("answered", Double, nullable=False),
    Column("estimate", Text, nullable=False),
    sqlite_with_rowid=False,
)
