"""Versions that would now be read otherwise gain settings that keep their meaning.

Each keeps its digest, by which a restart knows that it has published those files before.
"""

import json

import sqlalchemy as sa
from alembic import op

from shadowcat.model.upgrading import upgraded

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":  # reading a large pool is no sign of a hung host
        op.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    for version in connection.scalars(sa.text("SELECT id FROM versions WHERE format = 1")).all():
        query = sa.text("SELECT files FROM versions WHERE id = :id")
        files = json.loads(connection.scalars(query, {"id": version}).one())
        if (explicit := upgraded(files)) != files:
            connection.execute(
                sa.text("UPDATE versions SET files = :files WHERE id = :id"),
                {"files": json.dumps(explicit, sort_keys=True), "id": version},
            )
