"""Who is signed in to the console, and which of its forms have been acted on.

Both are in the database, so that every server knows them. Only a cookie's digest is stored.
"""

import secrets
import time

from sqlalchemy import select

from shadowcat.service.messages import Key
from shadowcat.service.store.changes import Actor, LogEntry, record
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import digest, keys, sent_forms, sign_ins

LIFETIME = 8 * 3600
"""Seconds for which a sign-in lasts."""


def new_cookie() -> str:
    return secrets.token_urlsafe(32)


def sign_in(database: Database, secret: str, key: Key, earlier_cookie: str) -> str:
    """Returns the cookie of whoever has shown the `secret` of this key."""
    cookie = new_cookie()
    now = time.time()
    values = {"digest": digest(cookie), "key_digest": digest(secret), "expires": now + LIFETIME}
    over = (sign_ins.c.expires <= now) | (sign_ins.c.digest == digest(earlier_cookie))
    with database.writing() as connection:
        connection.execute(sign_ins.delete().where(over))
        # A form is bound to its sign-in, so an older one cannot come again.
        connection.execute(sent_forms.delete().where(sent_forms.c.sent < now - LIFETIME))
        connection.execute(sign_ins.insert(), values)
        record(connection, LogEntry(Actor("console", key), "sign_in", "Signed in."))
    return cookie


def key_of(database: Database, cookie: str) -> Key | None:
    """None once the sign-in has expired or been ended, or its key revoked or replaced."""
    query = (
        select(keys)
        .join(sign_ins, sign_ins.c.key_digest == keys.c.digest)
        .where(sign_ins.c.digest == digest(cookie), sign_ins.c.expires > time.time())
        .where(keys.c.revoked.is_(None))
    )
    with database.reading() as connection:
        row = connection.execute(query).first()
    return Key(**row._mapping) if row else None


def sign_out(database: Database, cookie: str) -> None:
    with database.writing() as connection:
        connection.execute(sign_ins.delete().filter_by(digest=digest(cookie)))


def claim(database: Database, form: str) -> str | None:
    """None if the form is new, and is now the caller's to act on. Else its outcome so far."""
    with database.writing() as connection:
        earlier: str | None = connection.scalar(select(sent_forms.c.outcome).filter_by(form=form))
        if earlier is None:
            values = {"form": form, "sent": time.time(), "outcome": ""}
            connection.execute(sent_forms.insert(), values)
        return earlier


def release(database: Database, form: str) -> None:
    """A form that was refused may be mended and sent again."""
    with database.writing() as connection:
        connection.execute(sent_forms.delete().filter_by(form=form))


def settle(database: Database, form: str, outcome: str) -> None:
    with database.writing() as connection:
        connection.execute(sent_forms.update().filter_by(form=form), {"outcome": outcome})


def outcome_of(database: Database, form: str) -> str:
    with database.reading() as connection:
        return connection.scalar(select(sent_forms.c.outcome).filter_by(form=form)) or ""
