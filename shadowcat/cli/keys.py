import click

from shadowcat.cli import common, stored
from shadowcat.errors import InputError


@click.group("keys")
def command() -> None:
    """Add, list and revoke the service's access keys."""


@command.command("add")
@click.argument("name")
@click.option(
    "--role", type=click.Choice(["delivery", "operator"]), default="delivery", show_default=True
)
@stored.database_option
def add(name: str, role: str, address: str) -> None:
    """Make a key and print it, this once. NAME says whose it is."""
    with stored.opened(address) as database:
        from pydantic import ValidationError

        from shadowcat.service.messages import NewKey
        from shadowcat.service.store import keys
        from shadowcat.service.store.changes import COMMAND_LINE

        try:
            wanted = NewKey(name=name, role=role)
        except ValidationError:
            raise InputError("that cannot name a key", "give a short line of text") from None
        click.echo(keys.add(database, wanted, COMMAND_LINE).key)


@command.command("list")
@stored.database_option
def show(address: str) -> None:
    """List the keys by id."""
    with stored.opened(address) as database:
        from shadowcat.service.store import keys

        facts = {
            str(key.id): f"{key.name}: {key.role}, made {key.created:%Y-%m-%d}"
            + (f", revoked {key.revoked:%Y-%m-%d}" if key.revoked else "")
            for key in keys.list_all(database)
        }
    common.show("Keys", facts)


@command.command("revoke")
@click.argument("number", metavar="ID", type=click.IntRange(1, 2**31 - 1))
@stored.database_option
def revoke(number: int, address: str) -> None:
    """Revoke a key. Running servers refuse it within a second."""
    with stored.opened(address) as database:
        from shadowcat.service.store import keys
        from shadowcat.service.store.changes import COMMAND_LINE

        revoked = keys.revoke(database, number, COMMAND_LINE)
    click.echo(f"Revoked key {number} ({revoked.name}).")
