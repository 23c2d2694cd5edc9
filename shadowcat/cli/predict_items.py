from pathlib import Path

import click

from shadowcat.cli import common


@click.command("predict-items")
@common.model_options
@click.argument("items", metavar="NEW_ITEMS")
@click.option(
    "--feature", "features", metavar="COLUMN", multiple=True,
    help="A predictor. May be repeated.  [default: every column shared with the pool]",
)  # fmt: skip
@common.seed_option
@common.out_option
def command(
    path: str, overrides: tuple[str, ...], items: str, features: tuple[str, ...], seed: int | None,
    out: Path | None,
) -> None:  # fmt: skip
    """Predict new items' parameters from their features.

    The result is a provisional pool, and the --priors of calibrate.
    """
    model = common.load_model(path, overrides)
    folder = common.out_folder(out, model.name, ["items", "leaves"])
    common.finish(model.predict_items(items, features, seed=seed), folder)
