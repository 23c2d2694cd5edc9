import click

from shadowcat.cli import common


@click.command("check")
@common.model_options
def command(path: str, overrides: tuple[str, ...]) -> None:
    """Validate a model and prove that its blueprint can be met.

    Names the items that every test must hold, the content that is scarce and the lowest exposure
    cap that the blueprint allows; or else the rules that conflict, and how to mend them.
    """
    result = common.load_model(path, overrides).check()
    common.show(result.title, result.facts, result.notes)
