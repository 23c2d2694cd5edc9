from pathlib import Path

import click

from shadowcat.cli import common, searching


@click.command("rotate")
@common.model_options
@searching.time_limit_option
@click.option(
    "-n",
    type=click.IntRange(0),
    help="Examinees to test on each pool; 0 for none.  [default: 30 to 400]",
)
@click.option("--examinees", metavar="FILE", help="True abilities, priors or covariates.")
@common.seed_option
@common.workers_option
@common.out_option
def command(
    path: str,
    overrides: tuple[str, ...],
    time_limit: float,
    n: int | None,
    examinees: str | None,
    seed: int | None,
    workers: int | str | None,
    out: Path | None,
) -> None:
    """Split a master pool into equally good pools, and plan their use."""
    from shadowcat.rotation.result import TABLES

    model = common.load_model(path, overrides)
    folder = common.out_folder(out, model.name, "rotation", TABLES, reads=model.sources.tables)
    with searching.live_line() as show:
        result = model.rotate(
            time_limit=time_limit,
            n=n,
            examinees=examinees,
            seed=seed,
            workers=workers,
            progress=lambda at: show(f"spread {at.value:.2%}"),
            testing=lambda done, total: show(f"{done:,} of {total:,} tests simulated"),
        )
    common.finish(result, folder)
