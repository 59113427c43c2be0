"""What to tell a user who typed no classes. The labels that were found go to the terminal only."""

import collections
import csv
import io
import re
import shlex
from collections.abc import Sequence

from vpntk_jax.errors import listed

_PERSONAL = re.compile(
    r"(?<!\d)(19|20)\d\d([-_./ ]?)[01]\d\2[0-3]\d(?!\d)"  # A date, year first or last.
    r"|(?<!\d)[0-3]?\d[-_./ ]([0-3]?\d|[a-z]{3})[-_./ ](19|20)?\d\d(?!\d)"
    r"|\w\^\w"  # DICOM's Family^Given.
    r"|(?<![a-z])(patient|pat|pt|person|subject|subj|sub|participant|case|mrn|id|anon)[-_ #]*\d"
    r"|^p[-_ ]?\d{2,}$|^(?!n\d{8}$).*\d{5}|^[0-9a-f]{8}[-0-9a-f]{4,}$|^\d+(\.\d+){4,}$",
    re.IGNORECASE,
)
_SHARD = re.compile(
    r"(shard|part|batch|chunk|fold|disk|disc|images?|imgs?|data|set|folder|export)s?[-_ ]*\d+"
    r"|00\d{3,}",
    re.IGNORECASE,
)
_FULL_NAME = re.compile(r"([^\W\d_][^\W\d_]+)(?:, ?|[_ ])([^\W\d_][^\W\d_]+)")
_FEWEST_FULL_NAMES = 4
_OTHER_LABELS = "label the images with --labels, --label_column or --label_pattern"


def missing_list(found: Sequence[str], other_flags: str = "", name_persons: bool = False) -> str:
    """The message for a spend without --classes, given the labels that the data holds."""
    start = "class names are published, so they must be typed with --classes"
    if all(map(_SHARD.fullmatch, found)):
        return (
            f"{start}. The labels found ({listed(found, 3)}) look like shards of one collection, "
            f"not classes: {_OTHER_LABELS}, or pass --unlabelled for synthesis"
        )
    if name_persons or look_like_persons(found):
        return (
            f"{start}. The labels found ({listed(found, 3)}) look like persons, not classes: "
            f"{_OTHER_LABELS}, or pass --unlabelled for synthesis; and protect each folder as one "
            "person with --person_pattern='^([^/]+)/'"
        )
    flags = other_flags + classes_flag(found)
    return f"{start}. If these labels from the data tell of no person, pass {flags}"


def look_like_persons(found: Sequence[str]) -> bool:
    """Whether labels seem to be names, dates of birth or ids.

    >>> look_like_persons(["Roe_Jane_1961-03-04", "P0017"]), look_like_persons(["grade 1", "T2"])
    (True, False)
    """
    if 2 * sum(bool(_PERSONAL.search(label)) for label in found) >= len(found) > 0:
        return True
    words = [word for label in found if (m := _FULL_NAME.fullmatch(label)) for word in m.groups()]
    if len(found) < _FEWEST_FULL_NAMES or len(words) < 2 * len(found):
        return False
    # Classes of two words share one, as Mild_Demented and Non_Demented do.
    shared = 2 * max(collections.Counter(words).values()) > len(found)
    return not shared and all(word[0].isupper() for word in words)


def classes_flag(names: Sequence[str]) -> str:
    """As a shell and then the flag's parser read it back.

    >>> print(classes_flag(["normal", "mass, benign"]))
    --classes='normal,"mass, benign"'
    """
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return f"--classes={shlex.quote(line.getvalue())}"
