import click

from shadowcat.cli import common, stored
from shadowcat.errors import listing


@click.command("withdraw")
@click.argument("test")
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Put the items back into use.")
@click.option("--preview", is_flag=True, help="Say what it would do, and change nothing.")
@stored.database_option
def command(test: str, items: tuple[str, ...], undo: bool, preview: bool, address: str) -> None:
    """Show items of a served test to nobody from now on, in sessions under way too.

    A passage's id stands for all its items. It names any rules that can no longer be met. If one
    id is wrong, nothing changes.
    """
    with stored.opened(address) as database:
        from shadowcat.service.catalogue import Catalogue
        from shadowcat.service.store.changes import COMMAND_LINE

        catalogue = Catalogue(database)
        if preview:
            warning = catalogue.preview(test, items, undo)
            click.echo(f"Nothing has changed. Afterwards: {warning or 'every rule can be met.'}")
            return
        change = catalogue.restore if undo else catalogue.withdraw
        warning = change(test, items, COMMAND_LINE)
    done = f"{'Back in' if undo else 'Withdrawn from'} {test}: {listing(items, 100)}."
    common.show(done, {}, [warning] if warning else [])
