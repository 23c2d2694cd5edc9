import shutil
from pathlib import Path

import click

from shadowcat.cli import common
from shadowcat.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has the models inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--model",
    type=click.Choice(sorted(path.parent.name for path in BUNDLED.glob("*/blueprint.csv"))),
    help="Which bundled model to copy.  [default: science]",
)
@click.option(
    "--from", "banks", metavar="FILE", multiple=True,
    help="Your own items. Repeat it for more, or for a table of their attributes.",
)  # fmt: skip
@common.set_option
def command(
    folder: Path, model: str | None, banks: tuple[str, ...], overrides: tuple[str, ...]
) -> None:
    """Start a model: a copy of a bundled one, or one for your own items."""
    if banks and model:
        raise click.UsageError("Give --model or --from, not both.")
    if overrides and not banks:
        raise click.UsageError("--set changes the model of --from, and there is none.")
    if banks:
        _write_starter(folder, banks, overrides)
    else:
        _copy(folder, model or "science")


def _write_starter(folder: Path, banks: tuple[str, ...], overrides: tuple[str, ...]) -> None:
    from shadowcat.model.settings import parse_override
    from shadowcat.model.sources import MODEL_FILE
    from shadowcat.model.starter import starter_model, write_starter

    starter = starter_model(banks, folder, dict(map(parse_override, overrides)))
    write_starter(starter.text, folder / MODEL_FILE)
    common.show(f"Wrote {folder / MODEL_FILE}", starter.pool.reading.facts if starter.pool else {})
    if starter.problems:
        click.echo(f"It will load once this is settled:\n{InputError.of(starter.problems)}")
    if starter.has_choices:
        click.echo(f"These lines are already in {folder / MODEL_FILE}, so only choose there.")
    click.echo(f"Next: shadowcat check {folder}")


def _copy(folder: Path, model: str) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError("it exists and is not empty", "choose a new folder", str(folder))
    try:
        shutil.copytree(
            BUNDLED / model, folder, dirs_exist_ok=True, copy_function=shutil.copyfile,
            ignore=shutil.ignore_patterns("__pycache__"),
        )  # fmt: skip
    except OSError as error:
        raise InputError(f"it cannot be made ({error})", "choose another", str(folder)) from None
    click.echo(f"Copied the {model} model, whose items are generated, to {folder}.")
    if (folder / "model.toml").exists():
        click.echo(f"Next: shadowcat simulate {folder}")
    else:
        click.echo(f"Next: cd {folder}, and write its model file as the tutorial shows")
