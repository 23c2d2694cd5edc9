import click

from shadowcat.cli import common


@click.command("check")
@common.model_options
def command(path: str, overrides: tuple[str, ...]) -> None:
    """Validate a model and prove that its blueprint can be met."""
    model = common.load_model(path, overrides)
    forced = [model.blueprint.ids[column] for column in model.design.forced]
    facts = {"Items": f"{len(model.pool):,}", "In every test": ", ".join(forced) or "none"}
    common.show(f"{model.name}: the blueprint can be met", facts, model.blueprint.notes)
