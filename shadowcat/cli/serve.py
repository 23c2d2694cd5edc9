from __future__ import annotations

import logging
import os
from contextlib import closing
from typing import TYPE_CHECKING

import click

from shadowcat.cli import common, stored
from shadowcat.errors import InputError

if TYPE_CHECKING:
    from shadowcat.model.core import Model
    from shadowcat.service.catalogue import Catalogue

_AS_READ_THEN = (
    ", which reads these files as an earlier release did. They are now read otherwise: compare with"
    " shadowcat check, and then publish them"
)


@click.command("serve")
@click.argument("paths", metavar="MODEL...", nargs=-1)
@common.set_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True,
    help="0 takes any free port.",
)  # fmt: skip
@stored.database_option
@click.option(
    "--expire-after", "hours", type=click.FloatRange(0, min_open=True), default=24.0,
    metavar="HOURS", show_default=True, help="End a session that has had no answer for so long.",
)  # fmt: skip
@click.option(
    "--cache", "megabytes", type=click.IntRange(0), default=250, metavar="MB", show_default=True,
    help="Memory for sessions under way. The rest are rebuilt from the database.",
)  # fmt: skip
@click.option(
    "--monitor-every", "minutes", type=click.FloatRange(0, 1e6), default=60.0, metavar="MINUTES",
    show_default=True, help="Check the answers for leaked and drifted items. 0 never does.",
)  # fmt: skip
@click.option("--access-log", is_flag=True, help="Log each request's address and status.")
def command(
    paths: tuple[str, ...], overrides: tuple[str, ...], host: str, port: int, address: str,
    hours: float, megabytes: int, minutes: float, access_log: bool,
) -> None:  # fmt: skip
    """Deliver live tests over HTTP.

    Each MODEL is served under its name, beside the tests that the database already holds. The
    first key comes from SHADOWCAT_API_KEY, or is made and shown once.
    """
    stored.require_extras(address)
    from shadowcat.service.core import Service
    from shadowcat.service.http import server
    from shadowcat.service.http.app import create_app
    from shadowcat.service.store import keys

    server.share_one_heap()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("uvicorn.access").setLevel(logging.INFO)
    models = _models(paths, overrides)
    with (
        server.listen(host, port) as listener,
        stored.opened(address, create=bool(models)) as database,
        closing(Service(database, hours * 3600, megabytes * 10**6, minutes * 60)) as service,
    ):
        _publish(service.catalogue, models)
        if made := keys.ensure_first(database, os.environ.get(keys.VARIABLE)):
            click.echo(f"Your operator key, shown only this once: {made}")
        url = server.url_of(listener)
        ready = f"Serving at {url} from {database.name}. The console is {url}/console/"
        server.run(create_app(service), listener, lambda: click.echo(ready), access_log)
    click.echo("Stopped.")


def _models(paths: tuple[str, ...], overrides: tuple[str, ...]) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for path in paths:
        model = common.load_model(path, overrides)
        if models.setdefault(model.name, model) is not model:
            raise InputError(
                f"two models have the name {model.name!r}", "give each its own name", path
            )
        _ = model.design  # Its errors name the user's files, and come before anything is stored.
    return models


def _publish(catalogue: Catalogue, models: dict[str, Model]) -> None:
    from shadowcat.service.catalogue import is_made_from
    from shadowcat.service.store.changes import COMMAND_LINE

    for name, model in models.items():
        files = model.sources.files()
        published = catalogue.publish(name, files, "serve", by=COMMAND_LINE)
        title = f"{name} version {published.version}"
        if catalogue.files(name, published.version) != files:
            migrated = is_made_from(published, files)
            title += _AS_READ_THEN if migrated else ", published after these files"
        stored.show_publication(title, published)
