"""What the tests of all examinees share, where they come from a table of forms or panels."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.exposure.eligibility import Exclusions
from shadowcat.adaptive.fixed.forms import START, Form, FormSet, Route, Swaps, name_key
from shadowcat.adaptive.fixed.substitutes import Substitutes
from shadowcat.adaptive.scoring import Answered, Scoring
from shadowcat.adaptive.streams import HAND_OUT, stream
from shadowcat.arrays import Floats
from shadowcat.errors import InfeasibleError, InputError, counted, listing, suggest
from shadowcat.irt.priors import Prior

_CACHED = 32


class Edition(NamedTuple):
    """A form without some items."""

    swaps: Swaps

    @property
    def lacks(self) -> list[int]:
        """Those that have no substitute. A form with any is closed to new examinees."""
        return [old for old, new in self.swaps.items() if new is None]


def _likely_swaps(test: list[int], answered: Collection[int]) -> Swaps:
    """Answers to other items are to substitutes, which stand for the first that have none."""
    unanswered = (item for item in test if item not in answered)
    return dict(zip(unanswered, (item for item in answered if item not in test), strict=False))


class FormsDesign:
    """An `ItemSource` that hands out forms, and mends or closes those with withdrawn items."""

    forced = np.zeros(0, dtype=np.intp)
    """None, so that an item which every form holds shows as fully exposed."""

    def __init__(self, forms: FormSet, scoring: Scoring) -> None:
        self.forms = forms.forms
        self.blueprint = forms.blueprint
        self.lengths = forms.blueprint.lengths
        self.scoring = scoring
        self.noun = "panel" if self.forms[0].forks else "form"
        if (least := scoring.settings.min_answers or 0) > self.lengths[0]:
            raise InputError(
                f"scoring.min_answers is {least}, so a test of {counted(self.lengths[0], 'item')}"
                f" on some {self.noun} could have no result",
                "lower it",
            )
        self.number_of = {form.name: at for at, form in enumerate(self.forms)}
        self._holds = np.zeros((len(self.forms), len(forms.blueprint.pool)), dtype=bool)
        for row, form in zip(self._holds, self.forms, strict=True):
            row[list(form.items)] = True
        self._substitutes = Substitutes(forms, scoring.scorer.prior)
        self._editions: dict[frozenset[int], list[Edition]] = {}

    def feasible_length(self, shortest: bool) -> int:
        return self.lengths[not shortest]

    def editions(self, unusable: frozenset[int]) -> list[Edition]:
        """Each form without these items. Forms share a substitute only for an item they share."""
        if (found := self._editions.get(unusable)) is None:
            found = []
            stands_for: dict[int, int] = {}
            for form in self.forms:
                swaps = self.mended(form, (), {}, unusable, stands_for)
                found.append(Edition(swaps))
                if not found[-1].lacks:
                    stands_for |= {new: old for old, new in swaps.items() if new is not None}
            self._editions = dict([*self._editions.items()][-_CACHED:]) | {unusable: found}
        return found

    def mended(
        self,
        form: Form,
        route: Route,
        swaps: Swaps,
        unusable: Collection[int],
        stands_for: Mapping[int, int],
    ) -> Swaps:
        """The `swaps` that were made on a route, and those that the modules to come need."""
        paths = form.paths_from(route or START)
        to_come = {item for path in paths for item in form.test(path[len(route) :], {})}
        made: dict[int, int] = {old: new for old, new in swaps.items() if new is not None}
        lacking = dict.fromkeys(swaps.keys() - made.keys())
        for item in sorted(to_come.intersection(unusable)):
            barred = [*unusable, *(new for new, old in stands_for.items() if old != item)]
            if (new := self._substitutes.nearest(form, paths, made, item, barred)) is None:
                lacking[item] = None
            else:
                made[item] = new
        return {**made, **lacking}

    def hand_out(
        self,
        use: Floats,
        seed: int,
        withdrawn: frozenset[int],
        barred: frozenset[int],
        avoided: Exclusions | None,
        asked: str | None,
    ) -> int:
        """The number of a new examinee's form, among the open ones that were `asked` for.

        It has the fewest items to be `avoided`, then the fewest that an accommodation has `barred`,
        then the fewest enemies of the first, and then the least `use`.
        """
        editions = self.editions(withdrawn | barred)
        wanted = range(len(self.forms)) if asked is None else self.named(str(asked))
        if not (numbers := [at for at in wanted if not editions[at].lacks]):
            which = f"every {self.noun}" if asked is None else f"the {self.noun} {asked!r}"
            raise InfeasibleError(
                f"{which} is closed, for want of a substitute for an item that may not be given",
                f"undo a withdrawal, or assemble new {self.noun}s",
            )
        width = self._holds.shape[1]
        unwanted = [np.flatnonzero(each[:width]) for each in avoided or ()]
        unwanted.insert(1, np.array([item for item in barred if item < width], dtype=np.intp))
        # Use is whole unless examinees are simulated in parallel, so chance only breaks ties.
        keys = [self._holds[:, items].sum(axis=1) for items in unwanted]
        keys.append(use + stream(seed, HAND_OUT).random(len(use)))
        return numbers[np.lexsort([key[numbers] for key in reversed(keys)]).item(0)]

    def named(self, name: str) -> list[int]:
        """The form with this name, or else the forms of this part."""
        parts = ["" if form.forks else form.modules[0].name for form in self.forms]
        for names in (list(self.number_of), parts):
            if found := [at for at, n in enumerate(names) if n and name_key(n) == name_key(name)]:
                return found
        known = filter(None, dict.fromkeys([*parts, *self.number_of]))
        raise InputError(f"the model has no {self.noun} {name[:60]!r}", suggest(name, known))

    def next_module(
        self, form: Form, route: Route, swaps: Swaps, answers: Answered, theta: Floats
    ) -> int:
        """An item with no score to count adds the score that is expected at the estimate."""
        fork = form.forks[route]
        if not fork.by_score:
            return fork.module_for(theta.item())
        scores: dict[int | None, int | None] = {i: self.scoring.value(code) for i, code in answers}
        values = {item: scores.get(swaps.get(item, item)) for item in form.test(route, {})}
        total = float(sum(filter(None, values.values())))
        if unknown := [item for item, value in values.items() if value is None]:
            total += float(self.blueprint.pool.bank.take(unknown).expected_scores(theta).sum())
        return fork.module_for(total)

    def still_to_come(
        self, answers: Answered, prior: Prior | None, named: str
    ) -> dict[str, list[int]]:
        """The rest of each form that these answers fit best, if all of that is answered wrongly.

        Several fit equally within their common items, unless one of them is `named`.
        """
        answered = dict(answers)
        fit = self._holds[:, list(answered)].sum(axis=1)
        best = [self.forms[at] for at in np.flatnonzero(fit == fit.max())]
        best = [form for form in best if name_key(form.name) == name_key(named)] or best
        return {form.name: self._rest_of(form, answered, prior) for form in best}

    def _rest_of(self, form: Form, answered: dict[int, int], prior: Prior | None) -> list[int]:
        route = START
        while fork := form.forks.get(route):
            seen = [len(answered.keys() & form.modules[at].items) for at in fork.modules]
            if any(seen):
                route += (fork.modules[seen.index(max(seen))],)
                continue
            swaps = _likely_swaps(form.test(route, {}), answered)
            played = [(item, answered.get(item, 0)) for item in form.test(route, swaps)]
            belief = self.scoring.belief_from(played, self.scoring.scorer.interim_belief(prior))
            route += (self.next_module(form, route, swaps, played, belief.theta),)
        swaps = _likely_swaps(form.test(route, {}), answered)
        return [item for item in form.test(route, swaps) if item not in answered]

    def lost_rules(self, withdrawn: frozenset[int]) -> tuple[str, ...]:
        """None while some form is open, since that meets every rule."""
        is_open = any(not edition.lacks for edition in self.editions(withdrawn))
        return () if is_open else (self.blueprint.length.origin.name,)

    def without(self, withdrawn: frozenset[int], name: str) -> Iterator[str]:
        ids = self.blueprint.pool.ids
        editions = self.editions(withdrawn)
        for form, edition in zip(self.forms, editions, strict=True):
            if edition.lacks:
                lacking = listing(ids[item] for item in edition.lacks)
                yield f"In {name}, {form} is closed: no spare item can stand for {lacking}."
            elif edition.swaps:
                swaps = (
                    f"{ids[new or 0]} replaces {ids[old]}" for old, new in edition.swaps.items()
                )
                yield f"In {name}, {form} stays open: {listing(swaps, 100)}."
        if self.lost_rules(withdrawn):
            yield f"No session of {name} can start. Undo a withdrawal, or assemble again."

    @property
    def facts(self) -> dict[str, str]:
        spare = counted(int((~self._holds.any(axis=0)).sum()), "item")
        return {
            "Delivers": f"{counted(len(self.forms), self.noun)}, proven to meet the blueprint",
            "Spare": f"{spare}, as substitutes for any that are withdrawn",
        }

    def slowest(self, seconds: Floats) -> tuple[Form, float]:
        """The form with the path that takes longest, and how long, if items take these times."""
        times = {
            form: max(float(seconds[form.test(path, {})].sum()) for path in form.paths)
            for form in self.forms
        }
        return max(times.items(), key=lambda pair: pair[1])

    @property
    def top_rate(self) -> float:
        """The highest share of examinees that are sure to see one item."""
        sure = np.zeros(self._holds.shape[1])
        for form in self.forms:
            sure[list(set.intersection(*(set(form.test(path, {})) for path in form.paths)))] += 1
        return float(sure.max() / len(self.forms))
