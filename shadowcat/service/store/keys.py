"""Access keys. Only their SHA-256 digests are stored."""

import re
import secrets
import time

from sqlalchemy import Connection, RowMapping, select

from shadowcat.errors import InputError
from shadowcat.service.messages import Key, MadeKey, NewKey, Role
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.changes import COMMAND_LINE, Actor, LogEntry, record
from shadowcat.service.store.database import Database, log
from shadowcat.service.store.schema import digest, keys, sign_ins

VARIABLE = "SHADOWCAT_API_KEY"
_SHORTEST = 20
_active = keys.c.revoked.is_(None)


def _insert(connection: Connection, key: str, name: str, role: Role, by: Actor) -> RowMapping:
    values = {"digest": digest(key), "name": name, "role": role, "created": time.time()}
    row = connection.execute(keys.insert().returning(keys), values).mappings().one()
    record(connection, LogEntry(by, "add_key", f"Made the {role} key {row['id']} ({name})."))
    return row


def _new_key() -> str:
    return f"sc_{secrets.token_urlsafe(32)}"


def add(database: Database, wanted: NewKey, by: Actor) -> MadeKey:
    key = _new_key()
    with database.writing() as connection:
        return MadeKey(**_insert(connection, key, wanted.name, wanted.role, by), key=key)


def list_all(database: Database) -> list[Key]:
    with database.reading() as connection:
        return [Key(**row._mapping) for row in connection.execute(select(keys).order_by(keys.c.id))]


def find(connection: Connection, number: int) -> Key:
    row = connection.execute(select(keys).filter_by(id=number)).first()
    if row is None:
        raise Refusal(
            Code.NOT_FOUND, f"there is no key {number}", "give an id from the list of keys"
        )
    return Key(**row._mapping)


def revoke(database: Database, number: int, by: Actor) -> Key:
    """The console must leave its own key valid, so that no slip there locks everyone out."""
    update = keys.update().where(keys.c.id == number, _active)
    with database.writing() as connection:
        changed = connection.execute(update, {"revoked": time.time()}).rowcount
        key = find(connection, number)
        if by.via == "console" and by.key and find(connection, by.key.id).revoked:
            raise Refusal(
                Code.FORBIDDEN,
                "you would be left without the key that you are signed in with",
                "sign in with another operator key, and revoke it then",
            )
        if changed:
            what = f"Revoked the {key.role} key {key.id} ({key.name})."
            record(connection, LogEntry(by, "revoke_key", what))
    return key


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
            _insert(connection, made := _new_key(), "first", "operator", COMMAND_LINE)
            return made
        known = connection.execute(select(keys).where(keys.c.digest == digest(given))).first()
        if known is None:
            _replace_environments_key(connection, given)
        elif known.revoked:
            log.warning("The key in %s has been revoked, and stays so.", VARIABLE)
    return None


def _replace_environments_key(connection: Connection, given: str) -> None:
    query = select(keys).where(keys.c.name == VARIABLE, _active).order_by(keys.c.id)
    if (last := connection.execute(query).first()) is None:
        _insert(connection, given, VARIABLE, "operator", COMMAND_LINE)
        return
    connection.execute(keys.update().filter_by(id=last.id), {"digest": digest(given)})
    connection.execute(sign_ins.delete().filter_by(key_digest=last.digest))
    what = f"Gave key {last.id} the new value of {VARIABLE}."
    record(connection, LogEntry(COMMAND_LINE, "replace_key", what))
