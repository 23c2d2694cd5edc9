from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click
from click.core import ParameterSource

from shadowcat.cli import common, stored

_OF_THE_DATABASE = ("address", "test", "since", "until")


@click.command("monitor")
@common.model_options
@click.argument("answers", required=False)
@click.option("--group", metavar="COLUMN", help="Compare each item between its groups.")
@click.option("--reference", metavar="GROUP", help="That with which the others are compared.")
@click.option("--examinees", metavar="FILE", help="Groups, times, own priors or covariates.")
@click.option("--unordered", is_flag=True, help="The rows are not in order of time.")
@click.option("--test", metavar="NAME", help="In the database.  [default: the model's name]")
@stored.period_options
@common.out_option
def command(
    path: str, overrides: tuple[str, ...], answers: str | None, unordered: bool, test: str | None,
    address: str, out: Path | None, since: datetime | None, until: datetime | None,
    group: str | None, reference: str | None, examinees: str | None,
) -> None:  # fmt: skip
    """Find leaked and drifted items, and odd examinees.

    ANSWERS is a table as for score, in order of time. Without it, the service's database is read.
    """
    from shadowcat.monitoring.result import TABLES

    _check_usage(answers, address, unordered)
    model = common.load_model(path, overrides)
    folder = common.out_folder(out, test or model.name, "monitoring", TABLES)
    if answers:
        result = model.monitor(
            answers, examinees=examinees, group=group, reference=reference, ordered=not unordered
        )
    else:
        with stored.opened(address) as database:
            from shadowcat.service.monitoring import monitor_database

            result = monitor_database(
                database, test or model.name, model,
                examinees=examinees, group=group, reference=reference, since=since, until=until,
            )  # fmt: skip
    common.finish(result, folder)


def _check_usage(answers: str | None, address: str, unordered: bool) -> None:
    sources = map(click.get_current_context().get_parameter_source, _OF_THE_DATABASE)
    if answers and ParameterSource.COMMANDLINE in sources:
        raise click.UsageError(
            "Give ANSWERS, or --database, --test, --since and --until, not both."
        )
    if answers and (answers.endswith((".db", ".sqlite", ".sqlite3")) or "://" in answers):
        raise click.UsageError("ANSWERS is a table. Give a database after --database.")
    if not answers and address == stored.DEFAULT_DATABASE and not Path(address).exists():
        raise click.UsageError(f"Give a table of ANSWERS, or --database: there is no {address}.")
    if unordered and not answers:
        raise click.UsageError("--unordered is for a table: the database knows its order.")
