"""Access keys. Only their SHA-256 digests are stored."""

import re
import secrets
import time

from sqlalchemy import Connection, RowMapping, select

from shadowcat.errors import InputError
from shadowcat.service.messages import Key, MadeKey, NewKey, Role
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.database import Database, log
from shadowcat.service.store.schema import digest, keys

VARIABLE = "SHADOWCAT_API_KEY"
_SHORTEST = 20
_active = keys.c.revoked.is_(None)


def _insert(connection: Connection, key: str, name: str, role: Role) -> RowMapping:
    values = {"digest": digest(key), "name": name, "role": role, "created": time.time()}
    return connection.execute(keys.insert().returning(keys), values).mappings().one()


def _new_key() -> str:
    return f"sc_{secrets.token_urlsafe(32)}"


def add(database: Database, wanted: NewKey) -> MadeKey:
    key = _new_key()
    with database.writing() as connection:
        return MadeKey(**_insert(connection, key, wanted.name, wanted.role), key=key)


def list_all(database: Database) -> list[Key]:
    with database.reading() as connection:
        return [Key(**row._mapping) for row in connection.execute(select(keys).order_by(keys.c.id))]


def revoke(database: Database, number: int) -> Key:
    wanted = keys.c.id == number
    with database.writing() as connection:
        connection.execute(keys.update().where(wanted, _active), {"revoked": time.time()})
        row = connection.execute(select(keys).where(wanted)).first()
    if row is None:
        raise Refusal(
            Code.NOT_FOUND, f"there is no key {number}", "give an id from the list of keys"
        )
    return Key(**row._mapping)


def valid(database: Database) -> dict[str, Key]:
    """Each key that is not revoked, by its digest."""
    with database.reading() as connection:
        rows = connection.execute(select(keys).where(_active))
        return {row.digest: Key(**row._mapping) for row in rows}


def ensure_first(database: Database, given: str | None) -> str | None:
    """Store the environment's key in place of its last one. Without it, make a key if none exists.

    Returns the key that was made.
    """
    if given and not re.fullmatch(r"[!-~]+", given):
        raise InputError(
            f"{VARIABLE} holds characters that a header cannot carry", "use ASCII without spaces"
        )
    if given and len(given) < _SHORTEST:
        log.warning("%s is short enough to guess: use %d random characters.", VARIABLE, _SHORTEST)
    with database.writing() as connection:
        if not given:
            if connection.scalar(select(keys.c.id).limit(1)) is not None:
                return None
            _insert(connection, made := _new_key(), "first", "operator")
            return made
        known = connection.execute(select(keys).where(keys.c.digest == digest(given))).first()
        if known is None:
            replaced = keys.update().where(keys.c.name == VARIABLE, _active)
            if not connection.execute(replaced, {"digest": digest(given)}).rowcount:
                _insert(connection, given, VARIABLE, "operator")
        elif known.revoked:
            log.warning("The key in %s has been revoked, and stays so.", VARIABLE)
    return None
