"""The options, the progress bar and the summary that commands share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from shadowcat.files.table import Table
    from shadowcat.model.core import Model
    from shadowcat.report.saving import Result

Command = TypeVar("Command", bound=Callable[..., Any])

set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE",
    help="Change a setting of the model file, as in exposure.max_rate=0.2. May be repeated.",
)  # fmt: skip
out_option = click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR",
    help="Where to write.  [default: results/NAME-COMMAND]",
)  # fmt: skip
format_option = click.option(
    "--format", type=click.Choice(["csv", "parquet"]), default="csv", show_default=True,
    help="Of the tables.",
)  # fmt: skip
seed_option = click.option(
    "--seed", type=click.IntRange(0), help="Makes the run repeatable.  [default: a fresh one]"
)


def workers_option(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --workers and --scheduler, either of which arrives as `workers`."""

    @click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one a core]")
    @click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
    @wraps(function)
    def command(workers: int | None, scheduler: str | None, **options: Any) -> Any:
        if workers and scheduler:
            raise click.UsageError("Give --workers or --scheduler, not both.")
        return function(workers=scheduler or workers, **options)

    return command


def model_options(function: Command) -> Command:
    """Adds the argument MODEL as `path`, and --set as `overrides`."""
    return click.argument("path", metavar="MODEL")(set_option(function))


def examinee_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options of the commands that simulate."""
    options: list[Callable[..., Any]] = [
        click.option("-n", type=int, help="How many examinees.  [default: 1000, or all in FILE]"),
        click.option("--examinees", metavar="FILE", help="True abilities, priors or covariates."),
        click.option("--responses", metavar="FILE", help="Recorded scores, instead of drawn ones."),
        seed_option,
        workers_option,
        out_option,
        format_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def load_model(path: str, overrides: Iterable[str]) -> Model:
    from shadowcat.model.core import load
    from shadowcat.model.settings import TABLE_KEYS, flattened, parse_override

    settings = flattened(dict(map(parse_override, overrides)))
    folder = Path(path) if os.path.isdir(path) else Path(path).parent  # noqa: PTH112
    for key in settings.keys() & TABLE_KEYS.keys():
        settings[key] = _located(settings[key], folder)
    return load(path, settings)


def _located(source: Any, folder: Path) -> Any:
    """A path of --set counts from the model's `folder`, or failing that from the working one."""
    if isinstance(source, list):
        return [_located(each, folder) for each in source]
    if not isinstance(source, str):
        return source
    file = source.rpartition("#")[0] or source  # without a workbook's sheet
    # Unlike Path.exists, these never raise, so the reader can say what is wrong with a name.
    is_only_here = os.path.lexists(file) and not os.path.lexists(folder / file)
    return str(Path(source).absolute()) if is_only_here else source


def out_folder(
    out: Path | None,
    name: str,
    kind: str,
    tables: Iterable[str],
    format: str = "csv",
    reads: Mapping[str, Table] | None = None,
) -> Path:
    """The folder for this command's `kind` of result, checked before any work is done.

    The command's inputs are the files among its arguments, and the model's tables that it `reads`.
    """
    from shadowcat.files.folders import SUMMARY, check_writable
    from shadowcat.files.output import check_format

    check_format(format)
    context = click.get_current_context()
    stem = re.sub(r"[^\w-]+", "-", name)
    folder = out or Path("results") / f"{stem}-{context.command.name}"
    inputs = [*context.params.values(), *(table.name for table in (reads or {}).values())]
    names = [SUMMARY, "report.html", *(t if "." in t else f"{t}.{format}" for t in tables)]
    check_writable(folder, kind, names, [Path(path) for path in inputs if isinstance(path, str)])
    return folder


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on the terminal, moved by calls with how much is done and how much there is."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show(
    title: str,
    facts: Mapping[str, str],
    notes: Sequence[str] = (),
    rows: Any = None,
    verdict: str = "",
) -> None:
    """Print the facts, then any DataFrame of `rows`, then any verdict and notes."""
    from rich.console import Console
    from rich.table import Table as Grid

    console = Console(markup=False, highlight=False, emoji=False)
    table = Grid(show_header=False, box=None, padding=(0, 0, 0, 2))
    for fact in facts.items():
        table.add_row(*fact)
    console.print(title, style="bold")
    if facts:
        console.print(table)
    if rows is not None:
        click.echo("\n" + rows.to_string() + "\n")
    if verdict:
        console.print(verdict, style="bold", soft_wrap=True)
    for note in notes:
        console.print(note, style="yellow", soft_wrap=True)


def finish(result: Result, folder: Path, format: str = "csv") -> None:
    """Write a result, and print its headline."""
    from shadowcat.report.saving import write

    page = result.page()
    report = write(result, page, folder, format)
    show(page.title, page.facts, page.notes, page.headline, str(page.verdict or ""))
    click.echo(f"Report and tables: {report}")
