"""Finds persons' ids that an export or a typist has damaged.

A person who is split in two is protected half as well, and a placeholder hides whose an image is.
"""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence

import regex

from vpntk_jax.data.labels.spelling import identifier_key, is_missing
from vpntk_jax.errors import listed

# An id that has only such words, and no number, names nobody.
_EMPTY_WORD = re.compile(
    r"anon(ym\w*|im\w*)?|pseudonym\w*|(de|un|non)?identifi\w+|deid|de|removed|redacted|masked"
    r"|hidden|deleted|withheld|confidential|private|unk|unknown|unbekannt|inconnu|desconocido"
    r"|unnamed|unassigned|unspecified|undefined|unavailable|missing|blank|empty|none|null|nil|nan"
    r"|na|not?|available|applicable|known|given|provided|recorded|specified|tb[acd]|pending"
    r"|same|ditto|idem|dummy|default|placeholder|test|xx+|(no)?(patient|subject|person)?(id|name)?|mrn"
)
_EMPTY_PHRASE = re.compile(r"n\W[ad]\W?|(john|jane)\W+doe|doe\W+(john|jane)|-(1|9+)")
_FILLER_NUMBER = re.compile(r"0+|9{3,}|1{4,}|12345\d*")
_ROUNDED = re.compile(r"[+-]?\d([.,]\d+e[+-]?|e[+-])\d+", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MADE_A_DATE = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d", re.IGNORECASE)
_DATE = re.compile(r"(19|20)\d\d-[01]\d-[0-3]\d([T ]00:00:00)?|[0-3]?\d([./])[0-3]?\d\3(19|20)\d\d")
_DIGITS_KEPT = 15  # By a spreadsheet, which turns the rest into zeros.
# Joiners are part of Persian and Indic spelling.
_INVISIBLE = regex.compile(
    r"(?!(?<=[^\x00-\x7f])[\u200c\u200d][^\x00-\x7f])[\p{Cc}\p{Cf}\p{DI}\ufffd]"
)
_PART = regex.compile(r"\d+|[\p{L}\p{M}]+")
# Cyrillic and Greek letters that look like Latin ones, in lower case.
_LOOKALIKES = str.maketrans("авекмнорстухіαβεζηικμνορτυχ", "abekmhopctyxiabezhikmnoptyx")
_PREFIXES = {"p", "pt", "pat", "patient", "id", "mrn", "subject", "sub", "no"}


def damage(names: Sequence[str], persons: Sequence[str]) -> str | None:
    """What is wrong with the `persons` of the examples called `names`, and how to mend it."""
    counts = collections.Counter(persons)
    if nobody := {who for who in counts if is_placeholder(who)} or _fillers(names, persons):
        examples = [name for name, who in zip(names, persons, strict=True) if who in nobody]
        held = listed(sorted(repr(who) for who in nobody if who), 3)
        return (
            f"these examples name no person: {listed(examples)}"
            + f" ({held} is a placeholder)" * bool(held)
            + "; give each its person's id, or take it out of the data"
        )
    if rounded := _rounded(counts):
        return (
            f"a spreadsheet has rounded or reformatted persons' ids ({listed(rounded, 3)}); export "
            "them again, with that column formatted as text"
        )
    if hidden := [ascii(who) for who in counts if _INVISIBLE.search(who)]:
        return (
            f"persons' ids hold invisible or broken characters ({listed(hidden, 3)}); remove them"
        )
    for who in counts:
        parts = re.split(r" *[,;|&+] *| +/ +| and |(?<=\d)/(?=\D)", who)
        if len(parts) > 1 and all(re.search(r"\d", part) and part in counts for part in parts):
            return f"{who!r} names several persons; an image can be protected as only one's"
    if twins := _twins(counts):
        show = repr if all(map(str.isascii, twins)) else ascii
        return "are {} and {} one person? Spell them alike, or apart".format(*map(show, twins))
    return None


def is_placeholder(person: str) -> bool:
    """
    >>> [is_placeholder(who) for who in ("Anonymized^Patient", "***", "n.a.", "ANON17", "0")]
    [True, True, True, False, False]
    """
    key = identifier_key(person)
    if is_missing(person) or _EMPTY_PHRASE.fullmatch(key):
        return True
    return all(map(_EMPTY_WORD.fullmatch, _PART.findall(key)))


def person_key(person: str) -> tuple[str, ...]:
    """The same for all spellings of one id.

    >>> {person_key(who) for who in ("P007", "p-7", "P 7.")}
    {('p', '7')}
    """
    plain = unicodedata.normalize("NFKD", identifier_key(_INVISIBLE.sub("", person)))
    parts = _PART.findall(re.sub("[\u0300-\u036f]", "", plain).translate(_LOOKALIKES))
    if not any(map(str.isdecimal, parts)):  # A name, in either order.
        return tuple(sorted(parts) if all(len(part) > 1 for part in parts) else parts)
    return tuple(part.lstrip("0") or "0" for part in parts)


def _fillers(names: Sequence[str], persons: Sequence[str]) -> set[str]:
    """0 or 999999 may be somebody's id, but not with far more files than anybody else has."""
    files = {(name.partition("#")[0], who) for name, who in zip(names, persons, strict=True)}
    top = collections.Counter(who for _, who in files).most_common(2)
    if len(top) == 2 and _FILLER_NUMBER.fullmatch(top[0][0]) and top[0][1] > 4 * top[1][1]:
        return {top[0][0]}
    return set()


def _rounded(persons: Iterable[str]) -> list[str]:
    persons = list(persons)
    long = [who for who in persons if who.isdecimal() and len(who.lstrip("0")) > _DIGITS_KEPT]
    zeroed = len(long) > 3 and not any(who.lstrip("0")[_DIGITS_KEPT:].strip("0") for who in long)
    changed = [who for who in persons if _ROUNDED.fullmatch(who) or _MADE_A_DATE.fullmatch(who)]
    dates = list(filter(_DATE.fullmatch, persons))  # Among ids of another form, as 3-12 becomes.
    return changed or long * zeroed or dates * (len(dates) < len(persons))


def _twins(persons: Iterable[str]) -> tuple[str, str] | None:
    spellings: dict[tuple[str, ...], str] = {}
    for person in persons:
        other = spellings.setdefault(person_key(person), person)
        if other != person and not _are_codes(other, person):
            return other, person
    for key, person in spellings.items():
        joined = "".join(_PART.findall(person))  # 123-456 beside 123456, but not 1-23 and 12-3.
        shorter = [person_key(joined)] if len(key) > 1 and joined != person else []
        shorter += [key[1:]] if len(key) == 2 and key[0] in _PREFIXES and key[1].isdecimal() else []
        for other_key in shorter:
            if other_key != key and other_key in spellings:
                return spellings[other_key], person
    return None


def _are_codes(one: str, other: str) -> bool:
    """Random codes of one length, such as 01a1 and 1a01, differ in more than their padding."""
    plain = (one + other).isascii() and (one + other).isalnum()
    return plain and len(one) == len(other) and one.lower() != other.lower()
