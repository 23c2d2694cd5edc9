from pathlib import Path

import click

from shadowcat.cli import common, searching


@click.command("assemble")
@common.model_options
@searching.time_limit_option
@click.option("--export", metavar="FILE", help="Also write the programme, as .lp or .mps.")
@click.option("--solver", metavar="NAME", help="A solver that PuLP finds, such as GUROBI or CBC.")
@common.seed_option
@common.out_option
def command(
    path: str,
    overrides: tuple[str, ...],
    time_limit: float,
    export: str | None,
    solver: str | None,
    seed: int | None,
    out: Path | None,
) -> None:
    """Build fixed forms or multistage panels."""
    from shadowcat.assembly.result import PANEL_TABLES, TABLES

    model = common.load_model(path, overrides)
    staged = any(part.stage for part in model.settings.assembly.part)
    tables = [*TABLES, *PANEL_TABLES * staged, "forms.xlsx"]
    tables += ["model.toml"] * (model.pool.parameters is not None)
    folder = common.out_folder(out, model.name, "assembly", tables, reads=model.sources.tables)
    with searching.live_line() as show:
        result = model.assemble(
            time_limit=time_limit,
            seed=seed,
            solver=solver,
            export=export,
            progress=lambda at: show(f"worst form {at.value:.5g}, bound {at.bound:.5g}"),
        )
    common.finish(result, folder)
