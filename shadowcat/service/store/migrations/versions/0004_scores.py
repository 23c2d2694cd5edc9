"""Items that are shown together, and corrections of scores.

Two defaults now follow the prior's deviation, so versions that relied on them state the old value.
"""

import json
import tomllib

import sqlalchemy as sa
import tomli_w
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("other_items", sa.Text))
    op.create_table(
        "corrections",
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id"), primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("old", sa.Integer, nullable=False),
        sa.Column("new", sa.Integer, nullable=False),
        sa.Column("key_id", sa.Integer, sa.ForeignKey("access_keys.id"), nullable=False),
        sa.Column("corrected", sa.Double, nullable=False),
    )
    connection = op.get_bind()
    for version in connection.scalars(sa.text("SELECT id FROM versions WHERE format <= 2")).all():
        query = sa.text("SELECT files FROM versions WHERE id = :id")
        files = json.loads(connection.scalars(query, {"id": version}).one())
        if (text := _with_old_defaults(files["model.toml"])) is not None:
            connection.execute(
                sa.text("UPDATE versions SET files = :files WHERE id = :id"),
                {"files": json.dumps(files | {"model.toml": text}, sort_keys=True), "id": version},
            )


def _with_old_defaults(text: str) -> str | None:
    """None if the model means what it did."""
    settings = tomllib.loads(text)
    ability, selection, stop = (settings.get(name, {}) for name in ("ability", "selection", "stop"))
    if not ({"prior_covariance", "prior_table"} & ability.keys() or "weights" in selection):
        return None
    if str(stop.get("classify")).strip().lower() == "sprt":
        stop.setdefault("indifference", 0.2)
    if str(selection.get("refresh")).strip().lower() == "change":
        selection.setdefault("refresh_change", 0.1)
    return None if settings == tomllib.loads(text) else tomli_w.dumps(settings)
