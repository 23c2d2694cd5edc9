"""What a header says of its column: its words, and the usual spellings of each item parameter."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from shadowcat.errors import nearest

ID_SPELLINGS = (
    "id", "itemid", "item", "itemcode", "itemname", "itemlabel", "itemidentifier", "identifier",
    "itemkey", "questionid", "qid", "iid", "iditem", "coitem", "itemnumber", "itemnum", "itemno",
    "itemnr", "items", "name", "code", "label",
)  # fmt: skip
"""In the order in which they are preferred."""
_ROW_NAMES = re.compile(r"rownames?|x|unnamed0|1")
"""What R, pandas and readr call a first column that had no name."""
_MODEL = re.compile(r"(irt|item|measurement|scoring|response)?model(type|name)?|irt")


class _Word(NamedTuple):
    role: str
    """What a column of this name holds, as `[pool.columns]` calls it."""
    numbered: str
    """What it holds if the name has a number."""
    sure: bool = True
    """False if programs mean different things by it."""


_SPELLINGS = {
    "a ai aj slope slopes discrimination discriminations disc discr discrim dscrmn": _Word(
        "a", "a"
    ),
    "alpha alphas alphaj lambda loading": _Word("a", "a", sure=False),
    "b bi bj difficulty difficulties diff dffclt location loc measure threshold thresh thr cb"
    " step extrmt catgr boundary deltaj betaj": _Word("b", "steps"),
    "beta betas delta tau xsi offset f": _Word("b", "steps", sure=False),
    "d dj intercept intercepts": _Word("d", "intercepts"),
    "easiness": _Word("d", "intercepts", sure=False),
    "c cj g guessing guess gussng chance asymptote": _Word("c", "intercepts"),
    "gamma lower ci": _Word("c", "intercepts", sure=False),
    "u upperasymptote inattention": _Word("u", "u"),
    "upper ceiling feasibility": _Word("u", "u", sure=False),
    "slip slipping lapse carelessness": _Word("slip", "slip", sure=False),
    "scaling": _Word("scaling", "scaling"),
    "ncat ncats cats categories": _Word("categories", "categories"),
    "ak": _Word("scoring", "scoring"),
}
_WORDS = {word: meaning for words, meaning in _SPELLINGS.items() for word in words.split()}
_STEMS = {
    "discrimination": ("discrim", "trennsch"),
    "difficulty": ("diffic", "dific", "schwierig"),
    "guessing": ("guess",),
    "threshold": ("thresh", "schwelle"),
    "intercept": ("intercept",),
}
"""Long words, with how they begin in other forms and languages."""
_PHRASES = {
    r"\b(s e|std? ?err(or)?s?|standard ?errors?|errors?|err|sd|sem|(modl|real)se)\b": "se",
    r"\b((lower|low) ?asym\w*|pseudo ?(guess\w*|chance)( level)?)\b": "guessing",
    r"\b(upper|high) ?asym\w*\b": "upperasymptote",
    r"\b(d|scal(e|ing)) ?(constant|const|factor)( d)?\b|\b(constant|scaling) d\b": "scaling",
    r"\b(n|num|no|number)( of)? ?(cats?|categories)\b": "ncat",
    r"\b(std? ?dev|std|sdev|sigma)\b": "se",
    r"\b[1-4] ?p(lm?|no)\b": "irt",
}
_PARAMETER = ("par", "param", "parm", "parameter", "params", "parameters")
_FILLERS = {*_PARAMETER, "irt", "item", "est", "estimate", "estimated", "hat", "value", "val", "of"}
_FILLERS |= {"mean", "nu", "coef", "coefficient", "cat", "category", "rasch", "grm", "gpcm", "pcm"}
_GLUED = re.compile(rf"(irt|item|{'|'.join(_PARAMETER)})?(\w+?)(irt|{'|'.join(_PARAMETER)})?")
OTHER_SUBJECTS = {
    # Of answer options, of times, and statistics of the classical kind or of an estimate.
    *("option", "opt", "choice", "answer", "distractor", "foil", "key", "response", "form"),
    *("time", "speed", "rt", "ctt", "classical", "dif", "cor", "corr", "cov", "var", "index"),
    *("p", "prop", "pct", "percent", "freq", "n", "count", "pbis", "ptbis", "rpb", "pvalue"),
    *("lo", "hi", "lcl", "ucl", "z", "t", "cronbach", "rank", "flag"),
}
_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "τ": "tau", "λ": "lambda"}


class ParameterName(NamedTuple):
    """A header that names a parameter, or might."""

    role: str
    number: int | None
    rest: tuple[str, ...]
    """The words that are not understood, such as the name of a dimension or of a year's run."""
    sure: bool
    is_error: bool
    """Whether the column holds the parameter's standard error."""

    @property
    def parameter(self) -> tuple[str, int | None, tuple[str, ...]]:
        """The same for a parameter's column and for that of its standard error."""
        return self.role, self.number, self.rest

    @property
    def is_plain(self) -> bool:
        return self.sure and not self.rest


def alphanumeric(header: str) -> str:
    """Only the letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", header).casefold()


def is_row_names(header: str) -> bool:
    return bool(_ROW_NAMES.fullmatch(alphanumeric(header)))


def is_model(header: str) -> bool:
    return bool(_MODEL.fullmatch(alphanumeric(header)))


def words_of(header: str) -> list[str]:
    """The words and numbers of a header, with each phrase of the field as one word."""
    letters = unicodedata.normalize("NFKD", header[:200])
    text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    # A capital starts a word, as in itemDifficulty, but not inside a known one, as in DiFFiculty.
    text = re.sub(r"[^\W\d_]+", lambda run: _uncamelled(run[0]), text).casefold()
    text = re.sub(r"[\W_]+", " ", "".join(_GREEK.get(letter, letter) for letter in text))
    text = re.sub(r"(?<=\d)(?!pl|pno)(?=[^\W\d])|(?<=[^\W\d])(?=\d)", " ", text)
    for phrase, word in _PHRASES.items():
        text = re.sub(phrase, word, text)
    return [part for word in text.split() for part in _unglued(word)]


def _uncamelled(run: str) -> str:
    known = {*_WORDS, *_FILLERS, "se"}.issuperset(_unglued(run.casefold()))
    return run if known else re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", run)


def _unglued(word: str) -> list[str]:
    """The parts of aparam or irtdifficulty."""
    parts = _GLUED.fullmatch(word)
    if word in _FILLERS or not parts or parts[2] not in _WORDS:
        return [word]
    return [part for part in parts.groups() if part]


def _meaning(word: str) -> _Word | None:
    if word in _WORDS or len(word) < 6:
        return _WORDS.get(word)
    begun = (whole for whole, stems in _STEMS.items() if any(stem in word for stem in stems))
    like = next(begun, None) or nearest(word, _STEMS, cutoff=0.85)
    return _WORDS[like]._replace(sure=False) if like else None


@lru_cache(4096)
def parse_header(header: str) -> ParameterName | None:
    """None if the header says nothing of a parameter."""
    words = words_of(header)
    meanings = {word: meaning for word in words if (meaning := _meaning(word))}
    known = {*_FILLERS, *meanings, "se"}
    # The number of a step follows its name. That in grade3_b or b_form2 belongs to another word.
    counts = [n for word, n in pairwise(words) if word in known and re.fullmatch("[0-9]{1,3}", n)]
    number = int(counts[-1]) if counts else None
    is_error = "se" in words
    rest = tuple(word for word in words if word not in known and word not in counts[-1:])
    is_interval = len(meanings) > 1 and bool({"lower", "upper", "ci"} & set(meanings))
    guessing = any(word.startswith("guess") for word in meanings)
    if is_interval or (OTHER_SUBJECTS.intersection(rest) and not guessing):
        return None
    if words in (["logit"], ["logits"]):
        return ParameterName("b", None, (), False, False)
    if not meanings:
        if number is not None and set(_PARAMETER) & set(words):
            return ParameterName("parameters", number, rest, True, is_error)
        if number is not None and {"cat", "category"} & set(words):
            return ParameterName("steps", number, rest, False, is_error)
        return None
    word = max(meanings, key=len)
    meaning = meanings[word]
    sure = all(other.sure and other.role == meaning.role for other in meanings.values())
    sure &= not header.startswith(("-", "−"))
    if meaning.role == "b":  # a Rasch difficulty is in logits
        rest = tuple(word for word in rest if word not in ("logit", "logits"))
    if number is None:
        return ParameterName(meaning.role, None, rest, sure and word != "step", is_error)
    # c1 and c2 are intercepts to flexMIRT, and thresholds or offsets to others.
    return ParameterName(meaning.numbered, number, rest, sure and meaning.role != "c", is_error)


class ItemHeaders:
    """The column keys by which the header of an item table is told from its other rows."""

    def __init__(self, stated: Iterable[str] = ()) -> None:
        self._stated = set(map(alphanumeric, stated))

    def __contains__(self, key: object) -> bool:
        header = str(key)
        if alphanumeric(header) in (*ID_SPELLINGS, *self._stated) or is_model(header):
            return True
        name = parse_header(header) if len(header) < 40 else None
        return name is not None and not name.rest
