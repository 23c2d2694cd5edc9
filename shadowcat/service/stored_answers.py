"""A test's stored answers, over all its versions, as monitoring takes them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, func, select

from shadowcat.errors import InputError
from shadowcat.irt.marks import PENDING
from shadowcat.irt.regression import covariate_key
from shadowcat.model.core import Model
from shadowcat.model.monitor import scoring_of
from shadowcat.model.sources import Sources
from shadowcat.monitoring.pool_log import PoolLog, VersionAnswers, joined
from shadowcat.service.cohort import SESSIONS_IN_MEMORY, frame
from shadowcat.service.store import session_rows, withdrawals
from shadowcat.service.store.schema import answers, check_format, sessions, versions

_PEOPLE = select(
    *sessions.c["id", "examinee", "site", "covariates", "started", "complete"],
    *sessions.c["item", "other_items", "reason", "estimate"],
).order_by(sessions.c.started, sessions.c.id)
Groups = str | Mapping[str, str | None] | None
"""`site` or the name of a covariate, or each examinee's group."""


class StoredTests(NamedTuple):
    log: PoolLog
    models: list[Model]
    """Of each of the log's versions."""
    in_use: set[str]
    """The items of each pool's latest version."""
    withdrawn: set[str]


def stored_tests(
    connection: Connection, test: str, wanted: ColumnElement[bool], groups: Groups = None
) -> StoredTests:
    """The `wanted` sessions of those that began under this name."""
    ours = sessions.c.test == test
    wanted = ours & wanted
    used = set(connection.scalars(select(sessions.c.version_id).where(wanted).distinct()))
    if not used:
        raise InputError(f"{test} has no sessions to monitor", "check the test and the period")
    newest = select(func.max(versions.c.id)).group_by(versions.c.test)
    family = versions.c.test.in_(withdrawals.family(connection, test))
    latest = set(connection.scalars(newest.where(family)))
    # A version with no sessions yet ends the alarms of items to which it gives new parameters. A
    # period in the past is judged without it.
    is_past = connection.scalar(select(func.max(sessions.c.started)).where(ours)) != (
        connection.scalar(select(func.max(sessions.c.started)).where(wanted))
    )
    models = {at: _model(connection, at) for at in sorted(used if is_past else used | latest)}
    parts = [
        _version_answers(connection, model, wanted & (sessions.c.version_id == at), groups)
        for at, model in models.items()
    ]
    first = select(func.min(sessions.c.started)).where(wanted)
    before = ours & (sessions.c.started < connection.scalar(first))
    earlier = connection.scalar(select(func.sum(sessions.c.position)).where(before)) or 0
    in_use = {item for at in latest & models.keys() for item in models[at].pool.ids}
    withdrawn = set(withdrawals.in_force(connection).get(test, ()))
    return StoredTests(joined(parts, int(earlier)), list(models.values()), in_use, withdrawn)


def _model(connection: Connection, version_id: int) -> Model:
    """Unlike the catalogue's, it is not compiled."""
    row = connection.execute(select(versions).filter_by(id=version_id)).one()
    check_format(row.format)
    return Model.of(replace(Sources.from_files(json.loads(row.files)), stored=True))


def _version_answers(
    connection: Connection, model: Model, wanted: ColumnElement[bool], groups: Groups
) -> VersionAnswers:
    scoring = scoring_of(model)
    rows = connection.execute(_PEOPLE.where(wanted)).all()
    number = {row.id: at for at, row in enumerate(rows)}
    position = model.pool.position
    lowest = scoring.settings.lowest_score
    # An item that was shown and never answered is exposed all the same.
    listed = [
        (at, position[item], PENDING, np.nan)
        for at, row in enumerate(rows)
        for item in session_rows.unanswered(row.item, row.other_items)
        if item in position
    ]
    pieces = [np.array(listed, float).reshape(-1, 4)]
    for first in range(0, len(rows), SESSIONS_IN_MEMORY):
        ids = [row.id for row in rows[first : first + SESSIONS_IN_MEMORY]]
        query = select(*answers.c["session_id", "item", "score", "scored", "seconds"])
        query = query.where(answers.c.session_id.in_(ids)).order_by(*answers.primary_key)
        given = frame(connection, query)
        given = given[given["item"].isin(position)]
        codes = given["score"].where(given["score"] < 0, given["score"] - lowest)
        columns = [given["session_id"].map(number), given["item"].map(position)]
        columns += [codes.where(given["scored"].astype(bool), PENDING), given["seconds"]]
        pieces.append(np.column_stack([column.to_numpy(float) for column in columns]))
    table = np.concatenate(pieces)
    person, item, code = table[:, :3].T.astype(np.intp)
    arrays = person, item, code, table[:, 3]
    return VersionAnswers(
        scoring, _people(model, rows, groups), *arrays, lambda at: _unreached(rows[at], position)
    )


def _unreached(row: Any, position: Mapping[str, int]) -> list[int] | None:
    stored = json.loads(row.estimate)
    if session_rows.result_of(stored, row.reason, row.complete) != "final":
        return None
    return [position[item] for item in stored.get("unreached", ()) if item in position]


def _people(model: Model, rows: Sequence[Any], groups: Groups) -> pd.DataFrame:
    people = pd.DataFrame(
        {
            "examinee": [row.examinee for row in rows],
            "session": [row.id for row in rows],
            "time": pd.to_datetime([row.started for row in rows], unit="s", utc=True),
        }
    )
    if model.regression:
        priors = [model.prior_for(json.loads(row.covariates or "null")) for row in rows]
        people["prior"] = np.array(priors, object)
    if groups is not None:
        people["group"] = [_group(row, groups) for row in rows]
    return people


def _group(row: Any, groups: str | Mapping[str, str | None]) -> str | None:
    if not isinstance(groups, str):
        return groups.get(row.examinee)
    known = {"site": row.site} | json.loads(row.covariates or "{}")
    value = {covariate_key(name): value for name, value in known.items()}.get(covariate_key(groups))
    return None if value is None else str(value)
