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
from shadowcat.service.http.cat.messages import NewSession, PriorDatum, invalid
from shadowcat.service.http.cat.sections import CatSection
from shadowcat.service.messages import Start

_FIELDS = ("examinee", "form", "site")
"""The keys of prior data that are a start's fields. Others are covariates."""
_UNUSED = "initialestimatedability"
"""Platforms send 0 for everyone, which would override the model's prior."""


def start_of(body: NewSession, section: CatSection, offered: Collection[str]) -> Start:
    """`offered` are the accommodations that the test has."""
    data, listed = _prior_data(body.prior_data or [])
    settings = section.settings
    needs = [name for name in _needs(body.personal_needs_and_preferences) if name in offered]
    examinee = data.pop("examinee", None) or _sourced_id(body.demographics)
    fields = {
        "examinee": f"anonymous-{secrets.token_hex(8)}" if examinee in (None, "") else examinee,
        "form": data.pop("form", settings.form),
        "site": data.get("site", settings.site),  # It stays, since it may be a covariate too.
        "accommodations": [*(settings.accommodations or ()), *listed, *needs] or None,
        "covariates": data or None,
    }
    try:
        return Start.model_validate(fields)
    except ValidationError as error:
        raise invalid(error, "priorData") from None


def _prior_data(given: list[PriorDatum]) -> tuple[dict[str, Any], list[str]]:
    """The values by their keys, and apart from those the accommodations, which may be several."""
    data: dict[str, Any] = {}
    accommodations: list[str] = []
    for datum in given:
        key = datum.key.casefold()
        if datum.value in (None, "") or key == _UNUSED:
            continue
        if key == "accommodations":
            accommodations += filter(None, map(str.strip, str(datum.value).split(";")))
        elif data.setdefault(key if key in _FIELDS else datum.key, datum.value) != datum.value:
            raise InputError(f"priorData gives {datum.key[:60]!r} two values", "keep one")
    return data, accommodations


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
