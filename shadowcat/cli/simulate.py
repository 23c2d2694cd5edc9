from pathlib import Path

import click

from shadowcat.cli import common


@click.command("simulate")
@common.model_options
@click.option("-n", "count", type=int, help="How many examinees.  [default: 1000, or all in FILE]")
@click.option("--examinees", metavar="FILE", help="True abilities, own priors or covariates.")
@click.option("--responses", metavar="FILE", help="Recorded scores, in place of drawn ones.")
@common.seed_option
@common.workers_option
@common.out_option
def command(
    path: str, overrides: tuple[str, ...], count: int | None, examinees: str | None,
    responses: str | None, seed: int | None, workers: int | None, out: Path | None,
) -> None:  # fmt: skip
    """Run adaptive tests on simulated examinees."""
    model = common.load_model(path, overrides)
    folder = common.out_folder(out, model.name, ["examinees", "steps", "items", "rules"])
    with common.progress_bar("Testing") as progress:
        result = model.simulate(
            count, seed=seed, examinees=examinees, responses=responses, workers=workers,
            progress=progress,
        )  # fmt: skip
    common.finish(result, folder)
