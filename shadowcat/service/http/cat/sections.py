"""Sections: each names a served test, or has brought a model that is now a version of one."""

import asyncio
import hashlib
import json
import time
import tomllib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict
from sqlalchemy import Connection, select

from shadowcat.errors import InputError
from shadowcat.model.sources import MODEL_FILE
from shadowcat.service import calendar
from shadowcat.service.catalogue import Catalogue, find
from shadowcat.service.http.cat.messages import parsed
from shadowcat.service.messages import Key, Name
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.changes import Actor, LogEntry, record
from shadowcat.service.store.schema import canonical, digest, sections
from shadowcat.service.uploads import files_of_zip
from shadowcat.service.versions import Version

_DEFAULT_NAME_LENGTH = 20
"""A model without a name is published under so many characters of its section's id."""


class SectionSettings(BaseModel):
    """A configuration that names a test. The rest go into each start."""

    model_config = ConfigDict(extra="forbid")

    test: Name
    site: Name | None = None
    form: Name | None = None
    accommodations: list[Name] | None = None


class CatSection(NamedTuple):
    id: str
    settings: SectionSettings
    version_id: int | None
    """That of the model it brought. Without one it follows the test's versions and calendar."""


def _identifier(text: str) -> str:
    return f"section-{digest(text)[:32]}"


class Sections:
    """A section's id follows from its configuration, so creating it again gives the same one."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._database = catalogue.database
        self._known: dict[str, CatSection] = {}

    async def known(self, section_id: str) -> CatSection:
        """A section, deleted or not. Nothing else about one changes, so it is read only once."""
        if section_id not in self._known:
            self._known[section_id] = await asyncio.to_thread(self._read, section_id)
        return self._known[section_id]

    def create(self, configuration: bytes, key: Key) -> str:
        if not configuration.startswith(b"PK"):
            return self._name_test(configuration, key)
        _require_operator(key, "create")
        upload = hashlib.sha256(configuration).hexdigest()
        with self._database.reading() as connection:
            same_zip = connection.scalar(select(sections.c.id).filter_by(upload=upload))
        section = self._read(same_zip) if same_zip else self._of_zip(configuration, key)
        return self._store(section, upload, key)

    def _of_zip(self, archive: bytes, key: Key) -> CatSection:
        """Its model is published, unless another zip has brought the same files."""
        files = files_of_zip(archive)
        section_id = _identifier(canonical(files))
        with self._database.reading() as connection:
            if stored := _row(connection, section_id, deleted_too=True):
                return stored
        name = tomllib.loads(files[MODEL_FILE]).get("name", section_id[:_DEFAULT_NAME_LENGTH])
        published = self._catalogue.publish(str(name), files, by=Actor("request", key))
        with self._database.reading() as connection:
            version_id = find(connection, published.test, published.version)
        return CatSection(section_id, SectionSettings(test=published.test), version_id)

    def _name_test(self, configuration: bytes, key: Key) -> str:
        try:
            settings = parsed(SectionSettings, configuration, "it")
        except InputError as error:
            raise InputError(
                f"in sectionConfiguration, {error.problems[0].cause}",
                'give the JSON {"test": NAME}, or a zip of a model\'s folder, in base64',
            ) from None
        text = canonical(settings.model_dump(exclude_none=True))
        section = CatSection(_identifier(text), settings, None)
        versions = self.versions(section, key)
        if settings.form or settings.accommodations:
            _require_offered(settings, versions)
        return self._store(section, None, key)

    def _store(self, section: CatSection, upload: str | None, key: Key) -> str:
        settings = section.settings.model_dump_json(exclude_none=True)
        with self._database.writing() as connection:
            if _row(connection, section.id, deleted_too=False) is None:
                _log(connection, section, "Created", key)
            revived = sections.update().filter_by(id=section.id).values(deleted=None, upload=upload)
            if not connection.execute(revived).rowcount:
                new = sections.insert().values(id=section.id, upload=upload, created=time.time())
                connection.execute(new, {"settings": settings, "version_id": section.version_id})
        return section.id

    def _read(self, section_id: str, deleted_too: bool = True) -> CatSection:
        with self._database.reading() as connection:
            if section := _row(connection, section_id, deleted_too):
                return section
        raise Refusal(Code.NOT_FOUND, "there is no such section", "create it, and use the id given")

    def open(self, section_id: str) -> CatSection:
        """One that has not been deleted."""
        return self._read(section_id, deleted_too=False)

    def versions(self, section: CatSection, key: Key) -> Iterator[Version]:
        """All that its sessions may be given, each compiled only when it is reached.

        A test that the key cannot use is refused at once.
        """
        with self._database.reading() as connection:
            ids = [section.version_id] if section.version_id else []
            ids = ids or calendar.versions_of(connection, section.settings.test, key.role)
        return map(self._catalogue.version, ids)

    def delete(self, section_id: str, key: Key) -> None:
        """No more sessions start in it. Those under way go on, and every result is kept."""
        if (section := self.open(section_id)).version_id:
            _require_operator(key, "delete")
        with self._database.writing() as connection:
            connection.execute(sections.update().filter_by(id=section_id), {"deleted": time.time()})
            _log(connection, section, "Deleted", key)


def _require_offered(settings: SectionSettings, versions: Iterable[Version]) -> None:
    """Otherwise the first to learn of a misspelt name would be an examinee who cannot start."""
    for version in versions:
        try:
            if settings.form:
                version.design.require_form(settings.form)
            for name in settings.accommodations or ():
                version.design.accommodations.key_of(name)
        except InputError as error:
            refusal = error
        else:
            return
    raise refusal


def _log(connection: Connection, section: CatSection, done: str, key: Key) -> None:
    test = section.settings.test
    what = f"{done} {section.id}, which gives {test}."
    record(connection, LogEntry(Actor("request", key), "section", what, test))


def _row(connection: Connection, section_id: str, deleted_too: bool) -> CatSection | None:
    query = select(sections).filter_by(id=section_id)
    row = connection.execute(query if deleted_too else query.filter_by(deleted=None)).first()
    if row is None:
        return None
    return CatSection(row.id, SectionSettings(**json.loads(row.settings)), row.version_id)


def _require_operator(key: Key, action: str) -> None:
    if key.role != "operator":
        raise Refusal(
            Code.FORBIDDEN,
            f"a delivery key cannot {action} a section that carries a model",
            'use an operator key; or publish the model, and give the configuration {"test": NAME}',
        )
