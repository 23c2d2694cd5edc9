import shutil
from pathlib import Path

import click

from shadowcat.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has the models inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--model",
    type=click.Choice(sorted(path.parent.name for path in BUNDLED.glob("*/model.toml"))),
    default="science",
    show_default=True,
    help="Which bundled model to copy.",
)
def command(folder: Path, model: str) -> None:
    """Copy a bundled model to start from."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError("it exists and is not empty", "choose a new folder", str(folder))
    try:
        shutil.copytree(BUNDLED / model, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    except OSError as error:
        raise InputError(f"it cannot be made ({error})", "choose another", str(folder)) from None
    click.echo(f"Copied the {model} model, whose items are generated, to {folder}.")
    click.echo(f"Next: shadowcat simulate {folder}")
