"""Responses from a wide table (a column an item) or a long one (examinee, item, score)."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import MOST_ALIKE, InputError, Problems, counted, listing, nearest, suggest
from shadowcat.files.answer_list import ListedAnswers
from shadowcat.files.ids import row_names
from shadowcat.files.item_models import HIGHEST_SCORE
from shadowcat.files.names import alphanumeric, words_of
from shadowcat.files.reading import ROW_NAMES, Source, read_table
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key, plain_spaces
from shadowcat.irt.marks import SKIPPED, STATUSES
from shadowcat.irt.pool import Pool
from shadowcat.irt.regression import covariate_key

_PEOPLE = ("EXAMINEE", "PERSON", "STUDENT", "CANDIDATE", "RESPONDENT", "PARTICIPANT", "USER")
EXAMINEE_KEYS = (
    *("EXAMINEE", "EXAMINEE_ID", "PERSON", "ID"),
    *(f"{word}{mark}ID" for word in (*_PEOPLE, "SUBJECT", "PATIENT") for mark in ("_", ".", "")),
    *(*_PEOPLE, "SUBJECT", "SUBJ", "PID", ROW_NAMES.upper()),
)
"""In the order in which they are preferred."""
_ITEM_KEYS = (
    *("ITEM", "ITEM_ID", "ITEMID", "ITEM_NAME", "ITEM_CODE", "ITEMNAME", "ITEMCODE"),
    *("QUESTION_ID", "QUESTIONID", "QUESTION", "QID"),
)
_SCORE_KEYS = ("RESPONSE", "RESP", "CORRECT", "IS_CORRECT", "POINTS", "ANSWER", "VALUE", "OUTCOME")
"""Where no column is called score."""
_SCORING = {"score", "scored", "correct", "right"}
_NOT_SCORING = {"max", "maximum", "min", "total", "sum", "scale", "scaled", "test", "time", "mean"}
"""Words by which a column may hold an answer's score, and those by which it does not."""
ABOUT_PEOPLE = re.compile(r"(TRUE[._](THETA|SPEED)|PRIOR[._](MEAN|SD))([._].*)?|ACCOMMODATIONS?")
_MARKS = {alphanumeric(word): code for code, word in STATUSES.items()}

TopScores = Callable[[Mapping[str, set[int]]], Mapping[str, int]]
"""Gives each item's top score, from the scores that it has in the table, counted from 0."""


@dataclass(frozen=True, eq=False)
class Responses:
    examinees: tuple[str, ...]
    items: tuple[str, ...]
    """The pool's, then any new ones."""
    scores: sparse.csr_array
    """Examinees × items, holding 1 + the score where an item was answered."""
    marks: sparse.csr_array
    """The same, holding the code of a skip, a pending score or an item that was not reached."""
    top_scores: Ints
    named: Ints
    """The items that the table names, whether or not anyone answered them."""
    about: Table
    """One row for each examinee, for the table's other columns."""
    listed: ListedAnswers
    """The answers as the table has them."""
    complete: Bools | None = None
    """Whether each one's test ran to its own end, if a long table says."""

    @property
    def skips(self) -> sparse.csr_array:
        """Examinees × items, with a 1 for each skip."""
        skips = self.marks.copy()
        skips.data = (skips.data == SKIPPED).astype(np.int8)
        skips.eliminate_zeros()
        return skips

    def counting(self, skipped: str) -> "Responses":
        """With each skip as the lowest score, if `scoring.skipped` is "wrong"."""
        if skipped != "wrong":
            return self
        skips = self.skips
        return replace(self, scores=self.scores.maximum(skips), marks=self.marks - SKIPPED * skips)


def response_table(
    source: Source, pool: Pool | None, new_items: bool = False, unused: Sequence[str] = ()
) -> Table:
    """The cells of the `unused` columns may be left blank, unless those are items."""
    ids = pool.ids if pool else ()
    items = set(map(column_key, ids))
    expected = {*EXAMINEE_KEYS, *_ITEM_KEYS, *_SCORE_KEYS, "SCORE", "TRUE_THETA", *items}
    return read_table(source, expected, "responses", () if new_items else ids, {*unused} - items)


def read_responses(
    source: Source,
    pool: Pool | None,
    ignore: Sequence[str] = (),
    new_items: TopScores | None = None,
    lowest_score: int | None = None,
) -> Responses:
    """A blank is not answered. `ignore` names columns, or items, that are not to be scored.

    With `new_items`, what the pool lacks is taken for an item, with the top score that it gives.
    `lowest_score` is None if the model does not say from where the scores count.
    """
    table = response_table(source, pool, new_items is not None)
    if not len(table):
        raise InputError("there are no responses", "give a row for each examinee", table.name)
    reader = _ResponseReader(table, pool, ignore, new_items is not None)
    examinees, about, answers = reader.long() if reader.is_long else reader.wide()
    marked = answers.where(answers.marks < 0)
    scored = answers.where(answers.marks == 0)
    reader.check_repeats(examinees, scored if new_items else answers)
    tops = reader.top_scores(scored, lowest_score, new_items)
    reader.check_scores(scored, lowest_score, tops)
    is_marked = reader.is_long and "COMPLETE" in about
    complete = about.flags("COMPLETE", True, reader.problems) if is_marked else None
    reader.problems.raise_any()
    shape = (len(examinees), len(reader.position))
    scores = scored.matrix(scored.scores + 1 - (lowest_score or 0), shape)
    marks = marked.matrix(marked.marks, shape)
    named = np.array(sorted(reader.named), np.intp)
    items = tuple(reader.position)
    return Responses(examinees, items, scores, marks, tops, named, about, answers, complete)


class _ResponseReader:
    def __init__(
        self, table: Table, pool: Pool | None, ignore: Sequence[str], new_items: bool
    ) -> None:
        self.table = table
        self.problems = Problems()
        self._new_items = new_items
        self._known = pool.position if pool else {}
        self._left_out = pool.reading.left_out if pool and not new_items else ()
        self._tops = pool.bank.top_scores if pool else np.zeros(0, int)
        self._ignored = {covariate_key(name) for name in ignore}
        self._item_key = table.find(*_ITEM_KEYS)
        self.is_long = bool(self._item_key and table.find("SCORE", "ITEM_SCORE", *_SCORE_KEYS))
        self.position = dict(self._known)
        self.named: set[int] = set()

    @cached_property
    def _respelt(self) -> dict[str, int]:
        """The pool's items that the table does not name exactly: R turns 12 into X12."""
        named = set(self.table.text(self._item_key) if self.is_long else self.table.headers)
        keys = [(column_key(name), at) for name, at in self._known.items() if name not in named]
        return dict(keys) if len(dict(keys)) == len(keys) else {}

    def _in_pool(self, name: str) -> int:
        found = self._known.get(name, self._known.get(plain_spaces(name)))
        return self._respelt.get(column_key(name), -1) if found is None else found

    def _examinee_keys(self) -> list[str]:
        """The columns that may name the examinees, the likeliest first."""
        first = row_names(self.table)
        keys = [key for key in dict.fromkeys(EXAMINEE_KEYS) if key in self.table]
        keys += [column_key(first)] if first and (self.is_long or not self._new_items) else []
        headers = {key: self.table.header(key) for key in keys}
        keys = [k for k, h in headers.items() if self._in_pool(h) < 0 and not self._is_ignored(h)]
        return [key for key in keys if key != "SUBJECT" or not self._is_school_subject()]

    def _is_school_subject(self) -> bool:
        """Whether the column subject holds words, and another may tell people apart within them."""
        subjects = self.table.text("SUBJECT")
        if any(letter.isdigit() for subject in set(subjects) for letter in subject):
            return False
        rivals = [
            self.table.cells(header)
            for header in self.table.headers
            if alphanumeric(header).endswith(("id", "name"))
            and column_key(header) not in _ITEM_KEYS
            and self._in_pool(header) < 0
        ]
        return any(
            len(set(zip(subjects, cells, strict=True))) > len(set(subjects))
            and not all(cell == str(number) for number, cell in enumerate(cells, 1))
            for cells in rivals
        )

    def _is_ignored(self, name: str) -> bool:
        if name in self._left_out:
            return True
        # Only where new items are taken, as in a calibration, can one of the pool's be ignored.
        return (self._new_items or name not in self._known) and covariate_key(name) in self._ignored

    def _item(self, name: str, row: int | None) -> int:
        """The item's position, or -1 if it is not to be scored."""
        if self._is_ignored(name):
            return -1
        found = self._in_pool(name)
        self.named |= {found} - {-1}
        if found < 0 and self._new_items and name:
            return self.position.setdefault(name, len(self.position))
        if found < 0 and len(self.problems.found) < MOST_ALIKE:
            cause = f"the pool has no item {name!r}" if name else "the item is missing"
            fix = suggest(name, self._known) if name else "name one in every row"
            if name and row is None and not nearest(name, self._known):
                fix = "call the column examinee if it names people, or after its item; give other"
                fix += " columns of numbers in a table of examinees"
            self.problems.add(cause, fix, self.table.name, row)
        return found

    def _is_text(self, header: str, cells: Sequence[str]) -> bool:
        """Whether a column is no item of the pool and holds no number: names, say."""
        if self._in_pool(header) >= 0:
            return False
        return all(cell in MISSING or self.table.number(cell) is None for cell in set(cells))

    def wide(self) -> tuple[tuple[str, ...], Table, ListedAnswers]:
        keys = self._examinee_keys()
        problems = self.problems
        # Where the rows are known by their numbers, an empty one is someone who answered nothing.
        table = self.table = self.table if keys else self.table.with_gaps()
        self._refuse_long_shape(keys)
        examinees = table.ids(keys[0] if keys else None, problems, "examinee")
        parts = []
        for at, (header, cells) in enumerate(zip(table.headers, table.columns, strict=True)):
            key = column_key(header)
            if key in keys or ABOUT_PEOPLE.fullmatch(key) or self._is_ignored(header):
                continue
            is_text = self._is_text(header, cells)
            if is_text and not self._new_items and (keys or not _may_name_people(cells)):
                continue
            if is_text and self._new_items and (texts := set(cells) - MISSING):
                cause = f"the column {header} holds text such as {min(texts)[:40]!r}, not scores"
                fix = f"score it, or leave it out with --ignore {header}"
                problems.add(cause, fix, table.name)
            elif (item := self._item(header, None)) >= 0:
                scores, marks = self._scores_at(at)
                rows = np.arange(len(table))
                column = ListedAnswers(rows, np.full(len(rows), item), scores, marks, rows)
                parts.append(column.where(~np.isnan(scores) | (marks < 0)))
        if not parts:
            problems.add("no column is an item", "head each column with an item's id", table.name)
            problems.raise_any()
        return examinees, table, ListedAnswers(*map(np.concatenate, zip(*parts, strict=True)))

    def _scores_at(self, position: int) -> tuple[Floats, Ints]:
        """A column's numbers, and the codes of the words that stand in place of some."""
        table = self.table
        marks = _marks(cells := table.columns[position])
        if marks.any():
            columns = list(table.columns)
            columns[position] = [
                "" if mark else cell for cell, mark in zip(cells, marks, strict=True)
            ]
            table = replace(table, columns=columns)
        return table.numbers_at(position, self.problems), marks

    def _refuse_long_shape(self, keys: Sequence[str]) -> None:
        """A long table whose names are not known would be told that its examinees repeat."""
        table = self.table
        named = bool(self._item_key or table.find("SCORE", *_SCORE_KEYS))
        repeats = bool(keys) and 2 * len(set(table.text(keys[0]))) <= len(table)
        if named and repeats and all(self._in_pool(header) < 0 for header in table.headers):
            raise InputError(
                f"the table seems to have a row for each answer, under {listing(table.headers)}",
                "call the column of the items' ids item, and that of their scores score",
                table.name,
            )

    def long(self) -> tuple[tuple[str, ...], Table, ListedAnswers]:
        table = self.table
        people = self._people()
        names = table.text(self._item_key)
        sessions = table.names("SESSION")
        if "" in people:
            blank = [not any(sitting) for sitting in zip(people, sessions, strict=True)]
            table.complain(blank, "the examinee is missing", "name one in every row", self.problems)
        # An examinee who sat twice, as in the service's export, has a row for each session.
        sittings = zip(people, sessions, strict=True)
        examinees, first_rows = _numbered(list(sittings) if "SESSION" in table else people)
        # Field-test answers count only in a calibration, even once their item is in the pool.
        kept = np.arange(len(table))
        if "SCORED" in table and not self._new_items:
            kept = kept[table.flags("SCORED", True, self.problems)]
        named, firsts = _numbered([names[at] for at in kept.tolist()])
        places = [self._item(names[at], table.lines[at]) for at in kept[firsts]]
        items = np.full(len(table), -1)
        items[kept] = np.array(places, dtype=int)[named]
        scores, marks = self._scores_at(table.keys[self._score_key()])
        if "STATUS" in table:
            marks = np.where(np.isnan(scores) & (marks == 0), _marks(table.text("STATUS")), marks)
        answers = ListedAnswers(examinees, items, scores, marks, np.arange(len(table)))
        answers = answers.where((~np.isnan(scores) | (marks < 0)) & (items >= 0))
        return tuple(people[at] for at in first_rows), table.take(first_rows), answers

    def _people(self) -> Sequence[str]:
        """In a long table, a column such as id may only number the rows."""
        table = self.table
        keys = self._examinee_keys()
        repeating = (key for key in keys if len(set(table.text(key))) < len(table))
        if keys and keys[0] == "ID":
            keys.insert(0, next(repeating, "ID"))
        if not keys or table.header(keys[0]) == row_names(table):
            raise InputError(
                f"no column names the examinees; the header has {listing(table.headers)}",
                "call the one that does examinee",
                table.name,
            )
        return table.names(keys[0])

    def _score_key(self) -> str:
        """A response may be the option chosen, with its score in another column."""
        table = self.table
        if key := table.find("SCORE", "ITEM_SCORE"):
            return key
        keys = [key for key in map(table.find, _SCORE_KEYS) if key]
        for header in table.headers:
            key = column_key(header)
            words = set(words_of(header))
            is_named = words & _SCORING and not words & _NOT_SCORING
            if is_named and key not in (*keys, "SCORED") and not self._is_ignored(header):
                numbers = table.attribute(key).numbers
                keys += [key] if numbers is not None and not np.isnan(numbers).all() else []
        if len(keys) == 1:
            return keys[0]
        numeric = [key for key in keys if table.attribute(key).numbers is not None]
        columns = [table.values(key) for key in numeric]
        if not all(np.array_equal(column, columns[0], equal_nan=True) for column in columns):
            cause = f"any of {listing(map(table.header, numeric))} could be the score"
            raise InputError(cause, "call the one that is score", table.name)
        return (numeric or keys)[0]

    def check_repeats(self, examinees: Sequence[str], answers: ListedAnswers) -> None:
        names = list(self.position)
        cells = answers.examinees * len(names) + answers.items
        order = cells.argsort(kind="stable")
        for at in order[1:][np.diff(cells[order]) == 0][:MOST_ALIKE]:
            who = examinees[answers.examinees[at]]
            cause = f"examinee {who} answers {names[answers.items[at]]} twice"
            line = self.table.lines[answers.rows[at]]
            self.problems.add(cause, "name each sitting in a column session", self.table.name, line)

    def top_scores(self, answers: ListedAnswers, lowest: int | None, new: TopScores | None) -> Ints:
        if new is None:
            return self._tops
        names = list(self.position)
        # Where no score is 0, they may count from 1, which `check_scores` will point out.
        scores = answers.scores - (int(answers.scores.all()) if lowest is None else lowest)
        valid = np.isin(scores, range(HIGHEST_SCORE + 1))
        used = np.zeros((len(names), HIGHEST_SCORE + 1), bool)
        used[answers.items[valid], scores[valid].astype(int)] = True
        tops = new({n: set(row.nonzero()[0].tolist()) for n, row in zip(names, used, strict=True)})
        return np.array([*self._tops, *(tops[name] for name in names[len(self._tops) :])], int)

    def check_scores(self, answers: ListedAnswers, lowest: int | None, tops: Ints) -> None:
        """One problem an item, at its first wrong score."""
        names = list(self.position)
        _, items, scores, _, rows = answers
        tops = tops[items]
        shifted = not lowest and (scores >= 1).all() and (scores <= tops + 1).all()
        remedy = "set scoring.lowest_score = 1" if self._known else "add --lowest-score 1"
        if shifted and lowest is None and (tops > 1).any() and (scores <= tops).all():
            self.problems.add(
                "no score is 0, so the scores may count from 1 or from 0",
                f"{remedy} if the lowest category is coded 1, and else set it to 0",
                self.table.name,
            )
        least = lowest or 0
        tops += least
        wrong = np.flatnonzero((scores < least) | (scores > tops) | (scores != scores.round()))
        _, firsts, counts = np.unique(items[wrong], return_index=True, return_counts=True)
        for at, count in zip(wrong[firsts], counts, strict=True):
            name = names[items[at]]
            fix = "give a whole number in that range, or a blank for none"
            if shifted:
                fix = f"these scores seem to count from 1; if so, {remedy}"
            elif name not in self._known:
                fix = "correct it, or give the item's max_score with --items; if it is no item,"
                fix += f" add --ignore {name}"
            more = f" (and {counted(count - 1, 'other score')} of it)" if count > 1 else ""
            cause = f"the score {scores[at]:g} on {name}{more} is not one of {least} to {tops[at]}"
            self.problems.add(cause, fix, self.table.name, self.table.lines[rows[at]])


def _marks(cells: Sequence[str]) -> Ints:
    codes = {cell: _MARKS.get(alphanumeric(cell), 0) for cell in set(cells)}
    if not any(codes.values()):
        return np.zeros(len(cells), np.intp)
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def _may_name_people(cells: Sequence[str]) -> bool:
    return 2 * len(set(cells) - MISSING) > len(cells) and MISSING.isdisjoint(cells)


def _numbered(values: Sequence[object]) -> tuple[Ints, list[int]]:
    """Each value's number, in the order in which they first appear, and where each first does."""
    number = {value: at for at, value in enumerate(dict.fromkeys(values))}
    numbers = np.fromiter(map(number.__getitem__, values), np.intp)
    return numbers, np.unique(numbers, return_index=True)[1].tolist()
