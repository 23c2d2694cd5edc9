"""What every server does on its way up, done once in the process that they are forked from."""

import gc
from importlib import import_module

import shadowcat
from tests.support.paths import MODELS

for name in (
    "alembic.command",
    "alembic.config",
    "httptools",
    "psycopg",
    "pydantic.v1",
    "python_multipart",
    "shadowcat.service.http.app",
    "shadowcat.service.http.server",
    "sqlite3",
    "tests.support.processes",
    "uvloop",
):
    import_module(name)
shadowcat.load(MODELS / "science")  # This builds the parser of conditions.
gc.freeze()
