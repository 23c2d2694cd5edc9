"""What the user says of the new items: each one's model, its top score and its attributes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field

import numpy as np

from shadowcat.adaptive.field_test.items import stated_top_scores
from shadowcat.arrays import is_whole
from shadowcat.errors import InputError, Problems, listing
from shadowcat.files.ids import id_header
from shadowcat.files.item_models import MODELS, ItemModel, find_model
from shadowcat.files.items.roles import holds_numbers
from shadowcat.files.names import ItemHeaders, alphanumeric, is_model, parse_header
from shadowcat.files.pool_settings import PARAMETERS
from shadowcat.files.reading import Source, read_table
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool

_NO_ATTRIBUTES = re.compile(r"MODEL|MAX[._]SCORE|COR_([ABC]\d*){2}|LOGISTIC_A")


def _model_named(name: str) -> ItemModel:
    model = find_model(name)
    known = [each.name for each in MODELS.values() if "u" not in each.letters]
    is_rating_scale = re.search("RSM|RATING", name.upper())  # whose items share their steps
    if model is None or model.name not in known or is_rating_scale:
        cause = f"the model {name[:40]!r} cannot be calibrated"
        raise InputError(cause, f"ask for one of {listing(known, len(known))}")
    return MODELS[model.name]


def _names_models(table: Table, header: str) -> bool:
    """The column itemtype may be mirt's, or hold formats such as MC."""
    cells = set(table.cells(header)) - MISSING
    is_type = alphanumeric(header) == "itemtype" and not any(map(str.isdigit, cells))
    return is_model(header) or (is_type and all(map(find_model, cells)))


def _is_parameter(table: Table, header: str) -> bool:
    """A difficulty in words or in whole numbers is an author's rating, and so an attribute."""
    name = parse_header(header)
    if name is None or name.rest or not holds_numbers(table, header):
        return False
    values = table.values(column_key(header))
    may_be_rating = name.parameter == ("b", None, ()) and len(header) > 1 and not name.is_error
    return not (may_be_rating and is_whole(values[~np.isnan(values)]))


@dataclass
class ItemList:
    right_or_wrong: ItemModel
    polytomous: ItemModel
    expects_steps: bool
    """Whether the polytomous model was asked for."""
    models: dict[str, ItemModel] = field(default_factory=dict)
    tops: dict[str, int] = field(default_factory=dict)
    attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    """By header, then by id."""
    named: set[str] = field(default_factory=set)
    """The ids in either table."""
    listed: tuple[str, Sequence[str]] | None = None
    """The name of the user's own table of the new items, and its ids."""

    @classmethod
    def of(
        cls, model: str | Sequence[str], field_test: tuple[Table, Pool] | None, own: Source | None
    ) -> ItemList:
        """The user's `own` table counts for more than that of the model's field-test items."""
        listed = cls._of_models(model)
        if field_test:
            listed._add_field_test(*field_test)
        if own is not None:
            listed._add_own(own)
        return listed

    @classmethod
    def _of_models(cls, model: str | Sequence[str]) -> ItemList:
        """From a model for right-or-wrong items, one for the others, or both.

        The one that is left out is partial credit or logistic, with a slope if the other has one.
        """
        names = re.findall(r"[^,+]+", model) if isinstance(model, str) else model
        named = {each.polytomous: each for each in map(_model_named, names)}
        if not 0 < len(named) == len(names):
            raise InputError(
                f"the model is given as {model!r}",
                "name one for right-or-wrong items, one for the others, or both, as in 3PL,GR; give"
                " single items their own in the column model of --items",
            )
        has_slope = all(each.has_slope for each in named.values())
        others = (MODELS[name] for name in (("2PL", "GPC") if has_slope else ("1PL", "PC")))
        chosen = {each.polytomous: each for each in others} | named
        return cls(chosen[False], chosen[True], expects_steps=True in named)

    def model(self, name: str, top: int) -> ItemModel:
        return self.models.get(name, self.polytomous if top > 1 else self.right_or_wrong)

    def top_scores(self, used: Mapping[str, AbstractSet[int]]) -> dict[str, int]:
        """Of each item, given the scores that it was `used` with.

        An age, or a 9 for a missing answer, must not pass for a score. So an item's highest one is
        believed only if some item uses every score up to it, or if steps were expected and just
        one score is unused.
        """
        highest = {name: max(scores, default=0) for name, scores in used.items()}
        believed = max((top for name, top in highest.items() if len(used[name]) > top), default=1)
        tops = {}
        for name, scores in used.items():
            own = self.models.get(name)
            is_expected = own.polytomous if own else self.expects_steps
            limit = max(believed, len(scores) if is_expected else 1)
            top = max([1, *(score for score in scores if score <= limit)])
            tops[name] = self.tops.get(name, 1 if own and not own.polytomous else top)
        return tops

    def _add_field_test(self, table: Table, items: Pool) -> None:
        """Its models are only those to simulate, and an item with no top score has a top of 1."""
        tops = [1] * len(items) if items.parameters is None else items.bank.top_scores.tolist()
        self.tops |= zip(items.ids, tops, strict=True)
        (read,) = items.reading.tables
        roles = (*PARAMETERS, "id", "model", "scaling", "categories", "zero", "scoring")
        taken = {*read.errors, *(header for role in roles for header in read.roles.get(role, ()))}
        self._add(table, list(read.rows.values()), taken)

    def _add_own(self, source: Source) -> None:
        """Any parameters in the table are passed over."""
        problems = Problems()
        table = read_table(source, ItemHeaders(["max_score"]), "items")
        table.refuse_twins()
        header = id_header(table) or table.header(table.require("ID"))
        ids = table.ids(column_key(header), problems)
        problems.raise_any()
        parameters = (header for header in table.headers if _is_parameter(table, header))
        models = next((h for h in table.headers if _names_models(table, h)), "model")
        self._add(table, ids, {header, models, *parameters})
        self.listed = table.name, ids
        for name, cell, line in zip(ids, table.cells(models), table.lines, strict=True):
            with problems.gather(table.name, line):
                if cell not in MISSING:
                    self.models[name] = model = _model_named(cell)
                    if self.tops.get(name, 1) > 1 and not model.polytomous:
                        cause = f"the {model.name} item {name} has scores up to {self.tops[name]}"
                        raise InputError(cause, "use the model GPC, PC or GR")
        problems.raise_any()

    def _add(self, table: Table, ids: Sequence[str], taken: AbstractSet[str]) -> None:
        """The table's top scores, and as attributes its columns that are not `taken`."""
        self.tops |= stated_top_scores(table, ids)
        self.named.update(ids)
        spellings = {column_key(header): header for header in self.attributes}
        for header in table.headers:
            key = column_key(header)
            if header not in taken and not _NO_ATTRIBUTES.fullmatch(key):
                cells = zip(ids, table.cells_for(key), strict=True)
                column = self.attributes.setdefault(spellings.get(key, header), {})
                column |= {name: cell for name, cell in cells if cell}
