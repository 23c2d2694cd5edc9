from pathlib import Path
from typing import Any

import click

from shadowcat.cli import common

_MODELS = click.Choice(["2PNO", "3PNO"], case_sensitive=False)


@click.command("calibrate")
@click.argument("responses")
@click.option("--model", type=_MODELS, default="2PNO", show_default=True, help="3PNO has guessing.")
@click.option("--fixed", metavar="MODEL", help="A model whose items are fixed, and set the scale.")
@click.option("--priors", metavar="FILE", help="Items with standard errors, as from predict-items.")
@click.option("--group", metavar="COLUMN", help="Names groups that may differ in ability.")
@click.option("--ignore", metavar="NAME", multiple=True, help="A column or item to leave out.")
@click.option("--chains", default=4, show_default=True, help="How many chains to run.")
@click.option("--draws", type=int, help="To keep from each chain.  [default: until they converge]")
@click.option("--warmup", default=300, show_default=True, help="Draws to discard first.")
@common.seed_option
@click.option("--workers", type=click.IntRange(1), help="Threads to use.  [default: one a core]")
@common.set_option
@common.out_option
def command(
    responses: str, fixed: str | None, overrides: tuple[str, ...], out: Path | None, **options: Any
) -> None:
    """Estimate item parameters from answers.

    RESPONSES has a column for each item, or the columns examinee, item and score.
    """
    from shadowcat.model.calibrate import calibrate

    if overrides and not fixed:
        raise click.UsageError("--set changes the model of --fixed, and there is none.")
    model = common.load_model(fixed, overrides) if fixed else None
    name = Path(responses).stem
    reads = model.sources.tables if model else None
    folder = common.out_folder(out, name, "calibration", ["items", "groups"], reads=reads)
    with common.progress_bar("Sampling") as progress:
        result = calibrate(responses, fixed=model, progress=progress, **options)
    common.finish(result, folder)
