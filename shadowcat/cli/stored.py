"""What the commands that use the service's database share."""

from __future__ import annotations

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shadowcat.cli import common
from shadowcat.errors import InputError, listing, require_extra

if TYPE_CHECKING:
    from shadowcat.service.messages import Publication
    from shadowcat.service.store.database import Database

DEFAULT_DATABASE = "shadowcat.db"
_NEEDED = ["fastapi", "uvicorn", "sqlalchemy", "alembic", "prometheus_client", "oauthlib"]
_NEEDED += ["python_multipart"]

database_option = click.option(
    "--database", "address", default=DEFAULT_DATABASE, envvar="SHADOWCAT_DATABASE", metavar="URL",
    show_default=True, show_envvar=True, help="A SQLite file, or postgresql://USER@HOST/NAME.",
)  # fmt: skip


def require_extras(address: str) -> None:
    if address.startswith(("postgres://", "postgresql://", "postgresql+")):
        require_extra("service,postgres", "this command", *_NEEDED, "psycopg")
    require_extra("service", "this command", *_NEEDED)


def opened(address: str, create: bool = False) -> closing[Database]:
    require_extras(address)
    from shadowcat.service.store.database import Database

    return closing(Database(address, create))


def show_publication(title: str, publication: Publication) -> None:
    click.echo(title)
    for note in filter(None, [publication.warning, *publication.notes]):
        click.secho(f"  {note}", fg="yellow")


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise click.BadParameter("write it as 2030-05-31 or 2030-05-31T09:00+02:00") from None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def period_options(function: common.Command) -> common.Command:
    """Adds --database, --since and --until."""
    for option in [
        click.option("--until", callback=_moment, metavar="TIME", help="Only those begun before."),
        click.option(
            "--since", callback=_moment, metavar="TIME",
            help="Only sessions begun at or after this date or time, UTC unless it says otherwise.",
        ),
        database_option,
    ]:  # fmt: skip
        function = option(function)
    return function


def results_options(function: common.Command) -> common.Command:
    """Adds the arguments of `write_results`."""
    return click.argument("test", required=False)(period_options(common.out_option(function)))


def write_results(
    test: str | None, address: str, out: Path | None, replayed: bool, **period: datetime | None
) -> bool:
    """Returns whether every session passes."""
    with opened(address) as database:
        from shadowcat.service.calendar import names_without_pools
        from shadowcat.service.catalogue import Catalogue
        from shadowcat.service.results import HEADERS, reading_results

        with database.reading() as connection:
            names = [test] if test else names_without_pools(connection)
        if len(names) != 1:
            raise InputError(
                f"the database holds {len(names)} tests",
                f"name one of {listing(names, 20)}" if names else "check --database",
                database.name,
            )
        folder = common.out_folder(out, names[0], "operations", HEADERS)
        with reading_results(Catalogue(database), names[0], replayed=replayed, **period) as results:
            common.finish(results, folder)
            return results.sound
