"""From answers to a `Monitoring`."""

from dataclasses import replace

import numpy as np

from shadowcat.errors import InputError
from shadowcat.monitoring.abilities import Abilities
from shadowcat.monitoring.alarms import ItemTests, purified, quicker_items
from shadowcat.monitoring.groups import reference_group
from shadowcat.monitoring.person_fit import may_be_adaptive, person_fit
from shadowcat.monitoring.pool_log import PoolLog
from shadowcat.monitoring.result import Monitoring
from shadowcat.monitoring.settings import MonitoringSettings
from shadowcat.monitoring.times import ResponseTimes

_SORTED = 0.8
"""Tests whose abilities correlate so well with their order have been sorted by score."""
_FEWEST_TO_TELL = 30
_ERRATIC = 0.001


def monitor(
    name: str,
    log: PoolLog,
    settings: MonitoringSettings,
    notes: list[str],
    reference: str | None = None,
    ordered: bool = True,
) -> Monitoring:
    if not len(log.item):
        raise InputError("there are no scored answers to monitor", "give some tests first")
    if "group" in log.people:
        reference = reference_group(log.people["group"], reference)
    elif reference is not None:
        raise InputError("there is a reference group, and no groups", "name their column too")
    estimated = settings.population == "estimated"
    abilities = Abilities(log, estimated, {})
    if log.repeated.any() and may_be_adaptive(abilities):
        log = replace(log, adaptive=True)
        abilities = Abilities(log, estimated, {})
    if ordered and "time" not in log.people and (_is_sorted(abilities) or _sorts_an_item(log)):
        notes.append("The rows are sorted by score, so the order of the tests is not known.")
        ordered = False
    times = None if np.isnan(log.seconds).all() else ResponseTimes(log)
    timed = quicker_items(log, times.residuals) if times and ordered else []
    fit = person_fit(abilities)
    erratic = (fit["p"] < _ERRATIC).to_numpy()
    tests = purified(ItemTests(abilities, settings, ordered, reference, timed, erratic))
    return Monitoring(name, tests, abilities, fit, times, notes)


def _is_sorted(abilities: Abilities) -> bool:
    means = abilities.means
    if len(means) < _FEWEST_TO_TELL or np.ptp(means) < 1e-9:
        return False
    return bool(abs(np.corrcoef(means, np.arange(len(means)))[0, 1]) > _SORTED)


def _sorts_an_item(log: PoolLog) -> bool:
    """Whether some item's scores only rise or only fall, as after a sort by its column."""
    for answers in log.by_item:
        scores = log.score[answers]
        steps = np.diff(scores)
        is_varied = len(scores) - np.bincount(scores).max(initial=0) >= _FEWEST_TO_TELL
        if is_varied and ((steps >= 0).all() or (steps <= 0).all()):
            return True
    return False
