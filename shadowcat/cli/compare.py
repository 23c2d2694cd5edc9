import re
from pathlib import Path
from typing import Any

import click

from shadowcat.cli import common


@click.command("compare")
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True)
@common.set_option
@click.option(
    "--vary", multiple=True, metavar="KEY=A,B",
    help="A setting and the values to try. With several, every combination is tried.",
)  # fmt: skip
@common.examinee_options
def command(
    paths: tuple[str, ...],
    overrides: tuple[str, ...],
    vary: tuple[str, ...],
    out: Path | None,
    format: str,
    **options: Any,
) -> None:
    """Simulate several models, or variants of one, on the same examinees."""
    from shadowcat.model.settings import parse_override

    if len(paths) < 2 and not vary:
        raise click.UsageError("Name several models, or give --vary.")
    values: dict[str, list[Any]] = {}
    for text in vary:
        key = parse_override(text)[0]
        parts = re.findall(r'(?:\[(?:\[[^][]*\]|[^][])*\]|"[^"]*"|[^,])+', text.partition("=")[2])
        values.setdefault(key, []).extend(parse_override(f"{key}={part}")[1] for part in parts)
    model, *others = (common.load_model(path, overrides) for path in paths)
    folder = common.out_folder(out, model.name, "comparison", ["designs"], format)
    with common.progress_bar("Testing") as progress:
        result = model.compare(values, models=others, progress=progress, **options)
    common.finish(result, folder, format)
