"""What each address of the console shows. None of these changes anything."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated
from urllib.parse import quote

from pydantic import Field, TypeAdapter
from starlette.responses import Response

from shadowcat.errors import InputError, suggest
from shadowcat.service import results, uploads
from shadowcat.service.console import activity, examinees, items, overview, publishing, records
from shadowcat.service.console.screen import Screen
from shadowcat.service.core import Service
from shadowcat.service.http.console.visit import Visit
from shadowcat.service.http.routes import CsvResponse
from shadowcat.service.refusals import Refusal

_DAY = TypeAdapter[date](Annotated[date, Field(ge=date(1970, 1, 1), lt=date.max)])


def _overview(service: Service, visit: Visit) -> Screen:
    latencies = list(service.metrics.latencies)
    return overview.overview(service.catalogue, latencies, "watch" in visit.fields)


def _item(service: Service, visit: Visit) -> Screen | Response:
    test = visit.text("test")
    try:
        return items.item_screen(service.catalogue, test, visit.text("item"))
    except Refusal as refusal:
        return visit.show(items.find_item_screen(test), refusal.code.status, "", refusal.problems)


def _log(service: Service, visit: Visit) -> Screen:
    before = visit.number("before") if "before" in visit.fields else None
    return records.log_screen(service.database, visit.optional("test"), before)


def _republish(service: Service, visit: Visit) -> Screen:
    test = visit.text("test")
    files = service.catalogue.files(test, visit.number("version"))
    return publishing.review_screen(service.catalogue, test, files)


def _files(service: Service, visit: Visit) -> Response:
    test = visit.text("test")
    number = visit.number("version")
    archive = uploads.zip_of(service.catalogue.files(test, number))
    return Response(archive, 200, _saved_as(f"{test}-{number}.zip"), "application/zip")


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def _midnight(visit: Visit, name: str, days_later: int) -> datetime | None:
    if not visit.fields.get(name):
        return None
    day = visit.value(name, _DAY, "a day, as in 2030-05-31, or leave it blank")
    return datetime.combine(day + timedelta(days_later), time(), UTC)


async def download(service: Service, visit: Visit) -> Response:
    test = visit.text("test")
    if (table := visit.text("table")) not in records.TABLES:
        raise InputError(f"there is no table {table!r}", suggest(table, records.TABLES))
    since = _midnight(visit, "first", 0)
    until = _midnight(visit, "last", 1)
    if since and until and until <= since:
        raise InputError("the last day is before the first", "swap them")
    file = await service.report(results.csv_file, test, table, since, until)
    return CsvResponse.of(file, _saved_as(f"{test}-{table}.csv"))


PAGES: dict[str, Callable[[Service, Visit], Screen | Response]] = {
    "": _overview,
    "test": lambda s, visit: activity.activity_screen(s.catalogue, visit.text("test")),
    "items": lambda s, visit: items.items_screen(s.catalogue, visit.text("test")),
    "item": _item,
    "examinee": lambda s, visit: examinees.examinee_screen(s.database, visit.optional("examinee")),
    "session": lambda s, visit: examinees.session_screen(s.catalogue, visit.text("session")),
    "end": lambda s, visit: examinees.end_screen(s.catalogue, visit.text("session")),
    "score": lambda s, visit: examinees.score_screen(
        s.catalogue, visit.text("session"), visit.text("item")
    ),
    "versions": lambda s, visit: publishing.versions_screen(s.database, visit.text("test")),
    "version": lambda s, visit: publishing.version_screen(
        s.catalogue, visit.text("test"), visit.number("version")
    ),
    "files": _files,
    "publish": lambda s, visit: publishing.upload_screen(s.database, visit.optional("test")),
    "republish": _republish,
    "calendar": lambda s, visit: records.calendar_screen(s.database, visit.text("test")),
    "results": lambda s, visit: records.results_screen(s.database, visit.text("test")),
    "keys": lambda s, visit: records.keys_screen(s.database, visit.operator),
    "revoke": lambda s, visit: records.revoke_screen(s.database, visit.number("key")),
    "log": _log,
}
"""By the last part of the path. They run in a thread."""
