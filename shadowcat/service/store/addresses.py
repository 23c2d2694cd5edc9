"""What --database names: a SQLite file, or a PostgreSQL database in any form that libpq takes."""

import re
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from sqlalchemy import URL, exc, make_url

from shadowcat.errors import InputError, require_extra

# libpq would end a password at a slash, and then quote the rest of it as a port or a name.
_POSTGRES_URL = re.compile(
    r"postgres(ql)?(\+\w+)?://"
    r"((?P<user>[^:/?]*)(:(?P<password>((?!\?\w+=)[^@])*))?@)?"
    r"(?P<rest>[^@?]*(\?.*)?)"
)
_KEYWORDS = re.compile(r"(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*=")


class Address(NamedTuple):
    url: URL
    parameters: dict[str, Any]
    """For the driver, beside the URL."""
    name: str
    """For messages: it holds no password."""


def parse_address(address: str) -> Address:
    if match := _POSTGRES_URL.fullmatch(address):
        login = {key: unquote(match[key]) for key in ("user", "password") if match[key]}
        return _postgres(f"postgresql://@{match['rest']}", login)
    if _KEYWORDS.search(address) and not re.match(r"[\w+]+://", address):
        return _postgres(address, {})
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(address) if "://" in address else URL.create("sqlite", database=address)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return Address(URL.create("sqlite", database=url.database), {}, str(url.database))
    raise _unreadable()


def _postgres(text: str, login: dict[str, str]) -> Address:
    require_extra("service,postgres", "PostgreSQL", "psycopg")
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        given = login | {key: str(value) for key, value in conninfo_to_dict(text).items()}
    except (ProgrammingError, UnicodeError):  # libpq's message may quote the password
        raise _unreadable() from None
    if not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise _unreadable()
    url = URL.create("postgresql+psycopg", database=given.get("dbname"))
    return Address(url, given, _name(given))


def _name(given: dict[str, str]) -> str:
    hosts = given.get("host", given.get("hostaddr", "")).split(",")
    ports = given.get("port", "").split(",")
    places = [
        (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        for host, port in zip(hosts, ports * len(hosts), strict=False)  # one port serves them all
    ]
    user = f"{given['user']}@" if "user" in given else ""
    return f"postgresql://{user}{','.join(places)}/{given.get('dbname', '')}"


def _unreadable() -> InputError:
    return InputError(
        "--database names neither a SQLite file nor a PostgreSQL database",
        "give a path, sqlite:///PATH or postgresql://USER@HOST:PORT,HOST:PORT/NAME, with only"
        " parameters that libpq knows, and with %40 for an @ in a password",
    )
