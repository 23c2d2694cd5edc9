"""A platform's new session as a start of the service's own."""

import json
import secrets
from collections.abc import Collection, Iterator
from typing import Any
from xml.etree.ElementTree import Element

from pydantic import ValidationError

from shadowcat.errors import InputError
from shadowcat.files.markup import parse_xml
from shadowcat.section import settings_key
from shadowcat.service.http.cat.messages import NewSession, invalid
from shadowcat.service.http.cat.sections import CatSection
from shadowcat.service.messages import Start

_UNUSED = "initialestimatedability"
"""Platforms send 0 for everyone, which would override the model's prior."""


def start_of(body: NewSession, section: CatSection, offered: Collection[str]) -> Start:
    """`offered` are the accommodations that the test has. Other prior data are covariates."""
    data = {datum.key: datum.value for datum in body.prior_data or () if datum.value is not None}
    names = {key.casefold(): key for key in data}

    def taken(key: str) -> Any:
        return data.pop(names.get(key, ""), None) or None

    taken(_UNUSED)
    settings = section.settings
    listed = [name.strip() for name in str(taken("accommodations") or "").split(";")]
    needs = [name for name in _needs(body.personal_needs_and_preferences) if name in offered]
    accommodations = list(filter(None, [*(settings.accommodations or ()), *listed, *needs]))
    examinee = taken("examinee") or _sourced_id(body.demographics)
    try:
        return Start(
            examinee=examinee or f"anonymous-{secrets.token_hex(8)}",
            site=taken("site") or settings.site,
            form=taken("form") or settings.form,
            exclude=None,
            accommodations=accommodations or None,
            covariates=dict(data) or None,
        )
    except ValidationError as error:
        raise invalid(error, "priorData") from None


def _sourced_id(demographics: bytes) -> Any:
    """From OneRoster's record, bare or wrapped."""
    try:
        record = json.loads(demographics or b"{}")
        return (record.get("demographics") or record).get("sourcedId")
    except (ValueError, AttributeError, RecursionError):
        cause = "demographics is not a JSON object"
        raise InputError(cause, "send OneRoster's record in base64, or leave it out") from None


def _needs(preferences: bytes) -> Iterator[str]:
    """The supports that an Access for All record names, other than those that it prohibits."""
    to_visit: list[Element] = []
    if preferences:
        to_visit += parse_xml(preferences, "personalNeedsAndPreferences")
    while to_visit:
        if (element := to_visit.pop()).tag != "prohibit-set":
            yield settings_key(element.tag)
            to_visit += element
