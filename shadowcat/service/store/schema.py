"""The tables. Any change here needs a migration in `migrations/versions`.

Times are seconds since 1970, UTC. JSON is kept as text, which gives every float back exactly.
"""

import hashlib
import json

import sqlalchemy as sa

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


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def canonical(data: object) -> str:
    """JSON that is the same for the same data, to compare or to `digest`."""
    return json.dumps(data, sort_keys=True)


metadata = sa.MetaData()

keys = sa.Table(
    "access_keys",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("revoked", sa.Double),
    sa.UniqueConstraint("digest", name="access_keys_digest"),
)

versions = sa.Table(
    "versions",
    metadata,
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

ledgers = sa.Table(
    "ledgers",
    metadata,
    sa.Column("version_id", sa.ForeignKey("versions.id"), primary_key=True),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("examinees", sa.Integer, nullable=False),
    sa.Column("given", sa.LargeBinary, nullable=False),
    sa.Column("learned", sa.LargeBinary, nullable=False),
    sa.Column("stamp", sa.BigInteger, nullable=False),
    sa.Column("ids", sa.Text, nullable=False),
    sa.Column("reserved", sa.LargeBinary, nullable=False),
    sa.Column("waiting", sa.LargeBinary, nullable=False),
)

withdrawals = sa.Table(
    "withdrawals",
    metadata,
    sa.Column("test", sa.Text, primary_key=True),
    sa.Column("item", sa.Text, primary_key=True),
    sa.Column("withdrawn", sa.Double, nullable=False),
    sa.Column("answers_since", sa.Integer, nullable=False, server_default="0"),
)

windows = sa.Table(
    "windows",
    metadata,
    sa.Column("test", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("opens", sa.Double),
    sa.Column("closes", sa.Double),
    sa.Column("site", sa.Text),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("target_version", sa.Integer),
)

# Every pool that the calendar of a test has had, in force or resting.
pools = sa.Table(
    "pools",
    metadata,
    sa.Column("test", sa.Text, primary_key=True),
    sa.Column("pool", sa.Text, primary_key=True),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("test", sa.Text, nullable=False),
    sa.Column("version_id", sa.ForeignKey("versions.id"), nullable=False),
    sa.Column("examinee", sa.Text, nullable=False),
    sa.Column("site", sa.Text),
    sa.Column("covariates", sa.Text),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("position", sa.Integer, nullable=False),
    # The first item that is shown and has no answer. It stays if the session is cut short.
    sa.Column("item", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("estimate", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("complete", sa.Boolean, nullable=False),
    sa.Column("timeouts", sa.Integer, nullable=False),
    # Any further such items, as a list.
    sa.Column("other_items", sa.Text),
    # By item, what a delivery platform last sent, to tell a changed score from a repeat.
    sa.Column("platform_results", sa.Text),
    sa.UniqueConstraint("idempotency_key", name="sessions_idempotency_key"),
    sa.Index("sessions_examinee", "examinee"),
    sa.Index("sessions_started", "test", "started"),
    sa.Index("sessions_reason", "reason", "test"),
)

HAS_ANSWER = sessions.c.position > sa.case((sessions.c.reason.is_(None), 1), else_=0)
"""Whether a session has an answer."""

# The Idempotency-Keys of starts that were given a session already open.
rejoins = sa.Table(
    "rejoins",
    metadata,
    sa.Column("idempotency_key", sa.Text, primary_key=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("session_id", sa.ForeignKey("sessions.id"), nullable=False),
)

answers = sa.Table(
    "answers",
    metadata,
    sa.Column("session_id", sa.ForeignKey("sessions.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("item", sa.Text, nullable=False),
    # As it was given or last corrected; -1 for a skip, and -2 while it is pending.
    sa.Column("score", sa.Integer, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("scored", sa.Boolean, nullable=False),
    sa.Column("answered", sa.Double, nullable=False),
    sa.Column("estimate", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)

# Every score that was given late or changed, with the revision of the session that did it.
corrections = sa.Table(
    "corrections",
    metadata,
    sa.Column("session_id", sa.ForeignKey("sessions.id"), primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("old", sa.Integer, nullable=False),
    sa.Column("new", sa.Integer, nullable=False),
    sa.Column("key_id", sa.ForeignKey("access_keys.id"), nullable=False),
    sa.Column("corrected", sa.Double, nullable=False),
)

# The latest check of each test's items. `activity` tells whether anything has happened since.
item_checks = sa.Table(
    "item_checks",
    metadata,
    sa.Column("test", sa.Text, primary_key=True),
    sa.Column("checked", sa.Double, nullable=False),
    sa.Column("activity", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
)

# Running totals of the sessions that are over.
endings = sa.Table(
    "endings",
    metadata,
    sa.Column("test", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text, primary_key=True),
    sa.Column("sessions", sa.Integer, nullable=False),
    sa.Column("timeouts", sa.Integer, nullable=False),
)

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("made", sa.Double, nullable=False),
    sa.Column("via", sa.Text, nullable=False),
    sa.Column("key_id", sa.ForeignKey("access_keys.id")),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("test", sa.Text),
    sa.Column("what", sa.Text, nullable=False),
    sa.Index("changes_test", "test", "id"),
)

# Who is signed in to the console, by the digest of their cookie. It names the key by its digest,
# since the environment's key keeps its id when it is replaced.
sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("key_digest", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)

# The console's forms that have been acted on, so that none is acted on twice.
sent_forms = sa.Table(
    "sent_forms",
    metadata,
    sa.Column("form", sa.Text, primary_key=True),
    sa.Column("sent", sa.Double, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
)

# The sections of delivery platforms. `upload` is the digest of the last zip that brought a model.
sections = sa.Table(
    "sections",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("version_id", sa.ForeignKey("versions.id")),
    sa.Column("upload", sa.Text),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("deleted", sa.Double),
)

# OAuth tokens. Each holds its key's digest, so that it ends when that key is revoked or replaced.
tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("key_digest", sa.Text, nullable=False),
    sa.Column("scopes", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
    sa.Index("tokens_expires", "expires"),
)
