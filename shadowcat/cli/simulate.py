from pathlib import Path
from typing import Any

import click

from shadowcat.cli import common


def _abilities(context: click.Context, option: click.Parameter, text: str | None) -> list[float]:
    try:
        return [float(number) for number in text.strip("[]").split(",")] if text else []
    except ValueError:
        raise click.BadParameter("give numbers with commas between, as in -3,0,3") from None


@click.command("simulate")
@common.model_options
@common.examinee_options
@click.option(
    "--at", metavar="ABILITIES", callback=_abilities,
    help="Also test examinees at these abilities, as in -3,0,3, for the bias and error there.",
)  # fmt: skip
@click.option("--replications", type=int, default=200, show_default=True, help="At each ability.")
def command(
    path: str, overrides: tuple[str, ...], out: Path | None, format: str, **options: Any
) -> None:
    """Run adaptive tests on simulated examinees."""
    model = common.load_model(path, overrides)
    tables = ["examinees", "steps", "items", "rules", "conditional"]
    folder = common.out_folder(out, model.name, "simulation", tables, format, model.sources.tables)
    with common.progress_bar("Testing") as progress:
        result = model.simulate(progress=progress, **options)
    common.finish(result, folder, format)
