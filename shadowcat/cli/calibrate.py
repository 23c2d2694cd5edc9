from pathlib import Path
from typing import Any

import click

from shadowcat.cli import common

_MODEL_HELP = """1PL, 2PL, 3PL, 2PNO or 3PNO for right-or-wrong items, and PC, GPC or GR for the
others. Give one, or one of each, as in 3PL,GR."""
_METHODS = click.Choice(["sampler", "mode"], case_sensitive=False)
_SKIPS = click.Choice(["wrong", "ignore"], case_sensitive=False)


@click.command("calibrate")
@click.argument("responses")
@click.option("--model", metavar="NAME", default="2PNO", show_default=True, help=_MODEL_HELP)
@click.option("--items", metavar="FILE", help="The items' own model, max_score and attributes.")
@click.option(
    "--method", type=_METHODS, default="sampler", show_default=True, help="The mode is faster."
)
@click.option("--fixed", metavar="MODEL", help="A model whose items are fixed, and set the scale.")
@click.option("--keep-anchors", is_flag=True, help="Keep fixed items fixed, even if they drifted.")
@click.option("--priors", metavar="FILE", help="Items with standard errors, or the word none.")
@click.option("--group", metavar="COLUMN", help="Names groups that may differ in ability.")
@click.option("--ignore", metavar="NAME", multiple=True, help="A column or item to leave out.")
@click.option("--lowest-score", type=int, help="1 if scores count from 1.  [default: the model's]")
@click.option("--skipped", type=_SKIPS, help="What a skip is.  [default: the model's, or wrong]")
@click.option("--scaling", type=float, help="The constant D, without --fixed.  [default: 1]")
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
    tables = ["items", "groups", "anchors"]
    folder = common.out_folder(out, name, "calibration", tables, reads=reads)
    with common.progress_bar("Calibrating") as progress:
        result = calibrate(responses, fixed=model, progress=progress, **options)
    common.finish(result, folder)
