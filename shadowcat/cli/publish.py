import click

from shadowcat.cli import common, stored


@click.command("publish")
@common.model_options
@stored.database_option
def command(path: str, overrides: tuple[str, ...], address: str) -> None:
    """Make a model the version that new sessions get, with no restart."""
    model = common.load_model(path, overrides)
    with stored.opened(address) as database:
        from shadowcat.service.catalogue import Catalogue, files_to_publish
        from shadowcat.service.store.changes import COMMAND_LINE

        files = files_to_publish(model)
        published = Catalogue(database).publish(model.name, files, by=COMMAND_LINE)
    stored.show_publication(f"{published.test} is at version {published.version}.", published)
