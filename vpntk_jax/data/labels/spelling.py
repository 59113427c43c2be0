"""When two pieces of text say the same, and when a cell says nothing."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

NOT_AVAILABLE = "#N/A"

# A spreadsheet's errors, in its common languages, and what pandas and databases write. "NA",
# "None" and "-" are not here, since they are also real classes.
_MISSING = re.compile(
    r"(?i:#(n/?[adv]( n/a)?|[^\W\d_][\w/]*[!?]|#+)|n/a|<na>|\\n|err:\d+)|NaN|nan|NaT|NULL|null"
)
# What copying from a page leaves. Joiners are not here, since they are part of some spellings.
_UNSEEN = re.compile(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff]")
_GRADE = re.compile(r"\d+|(?<![a-z])([ivx]+|[a-z])(?![a-z])|[+-]$")
_ALIKE = 0.75  # Two letters swapped in a word of four.


def is_missing(cell: str) -> bool:
    """
    >>> [is_missing(cell) for cell in ("#N/A", "#DIV/0!", "NaN", "NA", "#1")]
    [True, True, True, False, False]
    """
    return bool(_MISSING.fullmatch(cell.strip()))


def matching_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def loose_key(name: str) -> str:
    """Also sees through a spreadsheet's "1.0", a full stop, wide letters and kinds of space."""
    plain = " ".join(unicodedata.normalize("NFKC", _UNSEEN.sub("", matching_key(name))).split())
    return re.sub(r"^([+-]?\d+)(\.0+|,0)$", r"\1", re.sub(r"(?<=\w)\.$", "", plain))


def words_key(name: str) -> str:
    """Also sees through what parts words, as folders spell them.

    >>> {words_key(name) for name in ("Sea lake", "SeaLake", "sea_lake")}, words_key("1-2")
    ({'sealake'}, '1-2')
    """
    return re.sub(r"(?<=[^\W\d_])[-_ ](?=[^\W_])", "", loose_key(name))


def identifier_key(name: str) -> str:
    """Also sees through what a spreadsheet does to a long number.

    >>> {identifier_key(name) for name in ("0012345", "12,345", "12345.0")}
    {'12345'}
    """
    key = loose_key(name)
    key = re.sub(r"\D", "", key) if re.fullmatch(r"\d{1,3}([,. ]\d{3})+", key) else key
    return re.sub(r"^0+(?=\d+$)", "", key)


def near_miss(name: str, others: Iterable[str]) -> str | None:
    """The one of `others` that `name` may be a slip for. Another grade or type is no slip.

    >>> near_miss("pnuemonia", ["NORMAL", "PNEUMONIA"]), near_miss("grade 3", ["grade 2"])
    ('PNEUMONIA', None)
    """
    key = loose_key(name)
    spellings = {loose_key(other): other for other in others}
    for close in difflib.get_close_matches(key, spellings, cutoff=_ALIKE):
        if _GRADE.sub("#", close) != _GRADE.sub("#", key):
            return spellings[close]
    return None
