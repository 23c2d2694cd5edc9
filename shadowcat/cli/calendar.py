from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from shadowcat.cli import common, stored
from shadowcat.errors import InputError


@click.command("calendar")
@click.argument("name")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@click.option("--window", help="Put only this window in force, from now on, whatever its dates.")
@click.option(
    "--time-zone", default="UTC", show_default=True, help="Of the dates, as in Europe/Paris."
)
@stored.database_option
def command(name: str, path: Path, window: str | None, time_zone: str, address: str) -> None:
    """Put a rotation's calendar in force for the test NAME, with no restart.

    FILE is the calendar.csv of shadowcat rotate. The pools beside it are published.
    """
    try:
        zone = ZoneInfo(time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"there is no time zone {time_zone!r}", "give a name such as Europe/Paris"
        ) from None
    with stored.opened(address) as database:
        from shadowcat.service import calendar
        from shadowcat.service.calendar_file import read_calendar
        from shadowcat.service.catalogue import Catalogue
        from shadowcat.service.store.changes import COMMAND_LINE

        windows, models = read_calendar(path, zone, window)
        pools = {model.name: model for model in models}
        # Items of a pool that rests can leak too, so it must be there to withdraw them from.
        for file in sorted(path.parent.glob("pool-*/model.toml")) if window else ():
            resting = common.load_model(str(file), ())
            pools.setdefault(resting.name, resting)
        catalogue = Catalogue(database)
        for pool, model in pools.items():
            published = catalogue.publish(pool, model.sources.files(), "calendar", by=COMMAND_LINE)
            common.show(f"{pool} is at version {published.version}.", {}, published.notes)
        calendar.put(database, name, windows, pools, by=COMMAND_LINE)
        warning = catalogue.warning(name)
    facts = {
        f"{w.site or 'Any site'}, from {_local(w.start, zone) or 'now'}"
        f" until {_local(w.end, zone) or 'replaced'}": w.test
        for w in windows
    }
    where = f", in {time_zone}" * any(w.start or w.end for w in windows)
    common.show(f"The calendar of {name}{where}", facts, [warning] if warning else [])


def _local(moment: datetime | None, zone: ZoneInfo) -> str | None:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M}" if moment else None
