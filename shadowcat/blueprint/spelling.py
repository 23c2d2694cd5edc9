"""Values of attributes that may be misspelt, in a condition or in the pool."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from shadowcat.errors import listing, nearest
from shadowcat.irt.attributes import Attribute

MOST_NOTED = 10


def is_misspelt(value: str, attribute: Attribute) -> bool:
    """Whether a value is close to one that is there, and not just another of a numbered series."""
    near = nearest(value, attribute.by_tag, cutoff=0.65) if len(value) > 2 else None
    return near is not None and re.sub(r"\d", "", near) != re.sub(r"\d", "", value)


def lookalikes(attribute: Attribute) -> Iterator[str]:
    """Notes on values that look alike and count as different, or differ and count as one."""
    spellings = defaultdict(list)
    if attribute.numbers is None:
        for tag in attribute.as_written:
            plain = unicodedata.normalize("NFKC", tag).casefold().rstrip(".,")
            spellings[" ".join(plain.split())].append(tag)
    else:  # standard 1.10 is not standard 1.1
        for cell in dict.fromkeys(attribute.cells):
            if cell and re.fullmatch(r"\d+\.[1-9]\d*", cell):
                spellings[cell.rstrip("0")].append(cell)
    for some in [some for some in spellings.values() if len(some) > 1][:MOST_NOTED]:
        verdict = "one number"
        if attribute.numbers is None:
            same = len(set(map(attribute.spelling, some))) == 1 and not attribute.exact
            verdict = "one value; pool.exact would part them" if same else "different values"
        yield f"{attribute.name} has {' and '.join(map(repr, some))}, which count as {verdict}"


def stray_texts(attribute: Attribute) -> list[str]:
    """A note if a few cells are text in a column that is otherwise numbers."""
    tags = attribute.by_tag
    texts = [tag for tag in tags if tag and not re.fullmatch(r"[-+]?[\d.]+", tag)]
    few = 0 < sum(len(tags[text]) for text in texts) <= len(attribute.cells) / 20
    note = f"{attribute.name} is numbers, but for {listing(map(repr, texts), 3)}, which match none"
    return [note] if few and not attribute.is_id else []
