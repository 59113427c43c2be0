"""Finds signs in files' paths that a person has several, and the pattern that names the persons.

A sign only ever stops a run. It never decides how a file is read.
"""

import collections
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from vpntk_jax.data.labels.class_hints import look_like_persons
from vpntk_jax.data.labels.patterns import matches

_NUMBER = r"[-_ #]?(?:id|no)?[-_ ]?(?:(?<=[-_ ])[a-z]{1,4})?\d+"
_PERSON = "(?:patient|person|subject|subj|participant|donor|mrn)"
# Ids that do not end with their first number: BIDS's, a hash, and barcodes that begin with a site.
_WHOLE_IDS = (
    r"\bsub-[A-Za-z0-9]+(?=[_/])",
    rf"(?i:{_PERSON}[-_ ][0-9a-f]{{6,}})(?=[\W_])",
    r"TCGA-\w\w-\w{4}",
    r"\d{3}_S_\d{4,}",
)
_NUMBERED_ID = re.compile(rf"(?<![a-z])(?:{_PERSON}{_NUMBER}|sub-\d+)", re.IGNORECASE)
_SURE_ID = re.compile("|".join([*_WHOLE_IDS, f"(?i:{_NUMBERED_ID.pattern})"]))
_LIKELY_ID = re.compile(
    r"(?<![a-z])(?:case|pat|pt|pid|sub)[-_ ]?\d+|(?<=\d[-_ ])id[-_]?\d+|^p[-_]?\d+", re.IGNORECASE
)
_NAMED_ID = rf"(?i)(?<![a-z]){_PERSON}[-_ ]([^\W\d_]+)"
# What a file manager or a browser adds to the name of a second copy.
_COPY = re.compile(
    r"(?:(.+?)[-_ (]+(?:copy|kopie|copie|copia)\b[ ()\d]*"
    r"|((?:img|images?|dsc\w?|pic|photo|download)[-_ (]*\d+\)?)(?: ?\(\d\d?\)|[-_ ]\d))",
    re.IGNORECASE,
)
_VIEW = (
    r"t[12](?:w|ce?|gd|n|f)?|flair|adc|dwi|swi|bold|ct|pet|seg|segmentation|mask|gt|label|volume"
    r"|image|img|left|right|l|r|od|os|cc|mlo|ap|pa|frontal|lat|lateral|axial|coronal|sagittal"
    r"|pre|post|baseline|followup"
)
_VIEW_LAST = re.compile(rf"(.+?)(?:[-_ .]({_VIEW}))+", re.IGNORECASE)
_VIEW_FIRST = re.compile(rf"({_VIEW})[-_ ](.+)", re.IGNORECASE)
_VIEW_FOLDER = re.compile(rf"(?:{_VIEW})s?(?:t[rs])?", re.IGNORECASE)
_UP_TO_A_NUMBER = r"\D*[^\W_]*\d"  # To the last digit of the next word that has one.
_STEP = re.compile(_UP_TO_A_NUMBER)
# Numbers that count something else than persons.
_GROUP = r"(?:^|[^a-z])(?:site|cent(?:er|re)|hospital|clinic|class|label|grade|stage)[-_ ]?\d+$"
_NO_PERSON = re.compile(
    r"(?:^|[^a-z])(?:(?:batch|part|shard|chunk|fold|set|split|type|level|cam|camera|scanner|day"
    r"|week|run|seed|aug|v|tile|row|x|disk|export|folder)s?[-_ ]?\d+"
    r"|(?:train|test|val)[-_ ]?\d\d?)$"
    rf"|{_GROUP}|^n\d{{8}}$|^1\d{{9}}(?:\d{{3}})?$"  # A WordNet class; seconds since 1970.
    r"|^[1-9]\d\d(?:canon|apple|nikon|msdcf|media|andro|olymp|_pana|_fuji|gopro|nc?d\d+)$"
    r"|(?<!\d)(?:19|20)\d\d(?:[-_.]?[01]\d(?:[-_.]?[0-3]\d(?:[-_ t]?\d{4,9})?)?)?$"
    r"|^\d+x\d*$",
    re.IGNORECASE,
)
_DATE_OR_SIZE_FIRST = re.compile(
    r"\D*(?:[0-3]?\d([-_.])[0-3]?\d\1(?:19|20)\d\d(?!\d)|\d+(?:x|px)[-_ ])", re.IGNORECASE
)
_SHARD_FOLDER = re.compile(r"(?:images?|imgs?|data)[-_ ]?\d+", re.IGNORECASE)
_FEWEST_PERSONS = 4  # For a bare number to be taken as an id.
_FEWEST_REPEATS = 0.05  # Of the files. Random names share a start now and then.
_MOST_SHAPES, _DEEPEST, _MANY_FILES = 4, 3, 8
_MOST_IN_A_NAMED_FOLDER = 30  # More suggest a kind, such as a breed, and not a person.


class Hint(NamedTuple):
    pattern: str  # For --person_pattern.
    files: list[str]  # Of one person.
    persons: int  # That the pattern finds.


def repeats_in_paths(
    labels: Mapping[str, Hashable], volumes: bool = False, worded_only: bool = False
) -> Hint | None:
    """`labels` has each file's label. With `worded_only`, only ids such as patient12 count."""
    # A volume's copy would be claimed as another person.
    for pattern in _patterns(labels if volumes else _without_copies(labels), volumes, worded_only):
        files = list(labels)
        persons = matches(files, pattern, "person_pattern")
        if not all(persons):  # Each other file is a person of its own.
            pattern += "|^(.+)"
            persons = matches(files, pattern, "person_pattern")
        ((person, count),) = collections.Counter(persons).most_common(1)
        own = [file for file, who in zip(files, persons, strict=True) if who == person]
        return Hint(pattern, own if count > 1 else _named_alike(files), len(set(persons)))
    return None


def worded_ids(files: Sequence[str]) -> list[str | None]:
    """Each file's id where its path has one such as patient12."""
    return [match and match[0] for match in map(_SURE_ID.search, files)]


def _without_copies(labels: Mapping[str, Hashable]) -> dict[str, Hashable]:
    """IMG_7 (1).png and IMG_7.jpg beside IMG_7.png are no sign of a person."""
    kept: dict[tuple[str, str], str] = {}
    for file in labels:
        kept.setdefault((file.rpartition("/")[0], _stem(file)), file)
    return {
        file: labels[file]
        for (folder, stem), file in kept.items()
        if not ((copy := _COPY.fullmatch(stem)) and (folder, copy[1] or copy[2]) in kept)
    }


def _named_alike(files: Sequence[str]) -> list[str]:
    keys = [
        _number_key(own) if own else file
        for file, own in zip(files, worded_ids(files), strict=True)
    ]
    ((key, _),) = collections.Counter(keys).most_common(1)
    return [file for file, own in zip(files, keys, strict=True) if own == key]


def _patterns(labels: Mapping[str, Hashable], volumes: bool, worded_only: bool) -> Iterator[str]:
    """From the surest sign to the faintest."""
    yield from _by_whole_id(list(labels))
    if 2 * len(plain := [file for file in labels if not _has_a_code(file)]) > len(labels):
        yield from _by_word(plain, _NUMBERED_ID, sure=True)
    if not worded_only:
        yield from _by_folder(labels)
        yield from _by_word(list(labels), _LIKELY_ID, sure=volumes)
        yield from _by_leading_view(list(labels)) if volumes else ()
        yield from _by_name_after_a_word(labels)
        yield from _by_number(labels)
        yield from _by_view(list(labels), volumes)
        yield from _by_last_word(labels) if volumes else ()
        yield from _by_full_name(labels)


def _by_whole_id(files: Sequence[str]) -> Iterator[str]:
    """sub-A7x2_T1w. Plain numbers are left to `_by_word`, which sees through their spelling."""
    for pattern in _WHOLE_IDS:
        ids = [match[0] for match in map(re.compile(pattern).search, files) if match]
        if len(set(ids)) < len(ids) and not all(map(_NUMBERED_ID.fullmatch, ids)):
            yield f"({pattern})/?"


def _has_a_code(file: str) -> bool:
    """An id that only begins like a numbered one."""
    return bool((own := _SURE_ID.search(file)) and not _NUMBERED_ID.fullmatch(own[0]))


def _by_name_after_a_word(labels: Mapping[str, Hashable]) -> Iterator[str]:
    """patient_roe_1, where the names are finer than the classes."""
    names = [match[1] for file in labels if (match := re.search(_NAMED_ID, _name(file)))]
    if len(names) > len(set(names)) > max(_FEWEST_PERSONS, 2 * len(set(labels.values()))):
        yield _NAMED_ID


def _by_word(files: Sequence[str], word: re.Pattern[str], sure: bool) -> Iterator[str]:
    """person12_virus_3. Unless `sure`, p1.png in two classes is taken for a running number."""
    in_name = {file: match for file in files if (match := word.search(_name(file)))}
    in_path = {f: m for f in files if f not in in_name and (m := word.search(f.rpartition("/")[0]))}
    owners = collections.defaultdict(set)
    for file, match in (in_name | in_path).items():
        owners[_number_key(match[0])].add(file if sure or file in in_path else _name(file))
    if all(len(own) == 1 for own in owners.values()):
        return
    ids = {match[0] for match in (in_name | in_path).values()}
    shapes = _shapes(ids)
    if len(shapes) > _MOST_SHAPES or len(ids) > len(owners):  # Spelled in several ways.
        own = rf"(?i)(?:{'|'.join(sorted({re.split(r'[^a-z]', i.lower())[0] for i in ids}))})"
        own += r"[^\d/]{0,6}0*(\d+)"
    else:
        own = f"({'|'.join(shapes)})"
    rest = [file for file in files if file not in in_name and file not in in_path]
    flags, own = ("(?i)", own[4:]) if own.startswith("(?i)") else ("", own)
    if in_path:
        yield rf"{flags}^(?:.*?/)??[^/]*?{own}" if rest else rf"{flags}{own}/?"
    elif not rest:
        yield flags + own
    elif not flags and not any(match.start() for match in in_name.values()):
        yield f"^({'|'.join([*shapes, *_start_shapes(rest)])})"
    else:
        yield f"{flags}^.*?{own}|^({'|'.join(_start_shapes(rest) or ['.+'])})"


def _by_folder(labels: Mapping[str, Hashable]) -> Iterator[str]:
    """benign/4471/left.png, where the folders are finer than the classes."""
    paths = {file: file.split("/")[:-1] for file in labels}
    for depth in range(min(max(map(len, paths.values())), _DEEPEST + 1)):
        held = {file: path[: depth + 1] for file, path in paths.items() if len(path) > depth}
        sizes = collections.Counter(map(tuple, held.values()))
        names = sorted({folder[-1] for folder in sizes})
        parents = len({folder[:-1] for folder in sizes})
        kinds = {labels[file] for file in held}
        of_classes = len({(path[-1], labels[file]) for file, path in held.items()}) == len(kinds)
        if max(sizes.values()) < 2 or len(sizes) <= parents or of_classes or _are_shards(held):
            continue
        if any(str(labels[file]).casefold() == path[-1].casefold() for file, path in held.items()):
            continue
        inner = [path[depth:] for path in paths.values() if len(path) > depth + 1]
        if len(inner) == len(held) and all(_is_sorted_into(*path[:2]) for path in inner):
            continue
        numbered = [name for name in names if re.search(r"\d", name)]
        if 2 * sum(map(_holds_no_person, names)) > len(names):
            found = False
        elif look_like_persons(names):
            found = True
        elif depth == 0 and kinds == {None}:  # They may be the classes that were set aside.
            found = False
        elif 2 * len(numbered) > len(names):
            found = len(sizes) >= _FEWEST_PERSONS
        else:
            small = len(held) <= _MOST_IN_A_NAMED_FOLDER * len(sizes)
            found = small and len(names) > max(2 * len(kinds), 2 * parents, _FEWEST_PERSONS)
        if found:
            yield "^" + "[^/]+/" * depth + "([^/]+)/"


def _by_number(labels: Mapping[str, Hashable]) -> Iterator[str]:
    """00013_005 or C33P1_cell_7: a numbered start that some files of a class share, but not all."""
    starts = _starts([file for file in labels if not _DATE_OR_SIZE_FIRST.match(_name(file))])
    places = {file: (file.rpartition("/")[0], labels[file]) for file in starts}
    starts = _past_groups(starts, places)
    sizes = collections.Counter(
        (places[file], start) for file, start in starts.items() if not _NO_PERSON.search(start)
    )
    repeats = sum(size for size in sizes.values() if size > 1)
    coded = any(_coded(start) for (_, start), size in sizes.items() if size > 1)
    several = len({start for _, start in sizes}) >= (2 if coded else _FEWEST_PERSONS)
    finer = coded or len(sizes) > len({place for place, _ in sizes})
    if several and finer and repeats >= max(2, _FEWEST_REPEATS * len(labels)):
        yield f"^({'|'.join(_few_shapes(starts))})"


def _by_view(files: Sequence[str], volumes: bool) -> Iterator[str]:
    """ann_t1 and ann_flair."""
    last = [(file, m) for file in files if (m := _VIEW_LAST.fullmatch(_stem(file)))]
    if _repeat([(file.rpartition("/")[0] * (not volumes), m[1]) for file, m in last], last):
        views = {view.lower() for _, m in last for view in re.findall(r"[^\W_]+", m[0][m.end(1) :])}
        yield rf"(?i)^(.+?)(?:[-_ .](?:{'|'.join(sorted(views))}))*(?:\.\w+|\.nii\.gz)$"


def _by_leading_view(files: Sequence[str]) -> Iterator[str]:
    """t1_7 and seg_7, or t1/7 and t2/7."""
    first = [(file, m) for file in files if (m := _VIEW_FIRST.fullmatch(_stem(file)))]
    if _repeat([m[2] for _, m in first], first):
        yield rf"(?i)^(?:{'|'.join(sorted({m[1].lower() for _, m in first}))})[-_ ]([^.]+)"
    inner = [_stem(f) for f in files if any(map(_VIEW_FOLDER.fullmatch, f.split("/")[-2:-1]))]
    if len(set(inner)) < len(inner):
        yield "^([^.]+)"


def _by_last_word(labels: Mapping[str, Hashable]) -> Iterator[str]:
    """ann_mprage, ann_dti, bob_mprage and bob_dti: sequences of any name, for several persons."""
    pattern = r"^(.+)[-_ ]([^\W\d_][^\W_]*)\.[^-_ ]+$"
    owners = collections.defaultdict(set)
    for file, label in labels.items():
        if match := re.match(pattern, _name(file)):
            owners[match[2]].add((label, match[1]))
    kinds = collections.Counter(who for own in owners.values() if len(own) > 1 for who in own)
    if sum(count > 1 for count in kinds.values()) > len(set(labels.values())):
        yield pattern


def _by_full_name(labels: Mapping[str, Hashable]) -> Iterator[str]:
    """Jane_Roe_0001, where the names are finer than the classes."""
    owners = {f: m[1] for f in labels if (m := re.match(r"(\D+?)[-_ (]*\d", _name(f)))}
    places = {(file.rpartition("/")[0], labels[file]) for file in owners}
    names = set(owners.values())
    small = len(names) < len(owners) <= _MOST_IN_A_NAMED_FOLDER * len(names)
    if small and len(names) > len(places) and look_like_persons(sorted(names)):
        yield r"^(\D+?)[-_ (]*\d"


def _starts(files: Sequence[str]) -> dict[str, str]:
    """Each name up to its first number that varies among the names that begin like it."""
    starts, pending = {}, dict.fromkeys(files, "")
    for _ in range(_DEEPEST):
        longer, kin = {}, collections.defaultdict(set)
        for file, start in pending.items():
            if step := _STEP.match(_stem(file), len(start)):
                starts[file] = longer[file] = start + step[0]
                kin[_shape(starts[file])].add(starts[file])
        fixed = {start for own in kin.values() if len(own) == 1 for start in own}
        # NORMAL2 and BraTS2021 are fixed prefixes, but IM-0115 may be the only id of its form.
        sizes = collections.Counter(longer.values())
        fixed = {s for s in fixed if re.search(r"[^\W\d]\d\d?$", s) or sizes[s] >= _MANY_FILES}
        few = len(kin) <= _MOST_SHAPES
        pending = {f: s for f, s in longer.items() if few and s in fixed and not _coded(s)}
    return starts


def _past_groups(starts: dict[str, str], places: Mapping[str, Hashable]) -> dict[str, str]:
    """In site2_0417_1, or 0_0417_1 in class 0, the id ends with the second number."""
    if any(map(_coded, set(starts.values()))):
        return starts
    of_places = len({(places[file], starts[file]) for file in starts}) == len(set(places.values()))
    longer = {
        file: start + step[0]
        for file, start in starts.items()
        if (of_places or re.search(_GROUP, start, re.IGNORECASE))
        and not re.search(r"\d{4}", start)  # A year or a date.
        and (step := _STEP.match(_stem(file), len(start)))
    }
    return starts | longer


def _start_shapes(files: Sequence[str]) -> list[str]:
    return _few_shapes(_starts(files))


def _few_shapes(starts: Mapping[str, str]) -> list[str]:
    if len(shapes := _shapes(set(starts.values()))) <= _MOST_SHAPES:
        return shapes
    return [_UP_TO_A_NUMBER]


def _shapes(ids: set[str]) -> list[str]:
    """The longest first, so that none is cut short by another."""
    return sorted(set(map(_shape, ids)), key=lambda shape: (-len(shape), shape))


def _shape(text: str) -> str:
    return re.sub(r"\d+", r"\\d+", re.sub(r"[^\w\- ]", lambda match: re.escape(match[0]), text))


def _coded(start: str) -> bool:
    """A case's number and a patient's, as in C33P1."""
    return bool(re.search(r"\dP\d", start))


def _number_key(text: str) -> str:
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", text.lower())


def _repeat(keys: Sequence[Hashable], found: Sequence[tuple[str, re.Match[str]]]) -> bool:
    """Whether one key comes with two different names."""
    return len(set(keys)) < len({(key, m[0]) for key, (_, m) in zip(keys, found, strict=True)})


def _are_shards(folders: Mapping[str, Sequence[str]]) -> bool:
    """StyleGAN's layout: folders from 00000 on, with one running number through all their files.
    Or a store that sorts hashes into folders by their first digits."""
    if all(
        re.fullmatch(rf"(?={re.escape(path[-1])}.)[0-9a-f]{{16,}}", _stem(file))
        for file, path in folders.items()
    ):
        return True
    stems = set(map(_stem, folders))
    from_zero = any(re.fullmatch("000+", path[-1]) for path in folders.values())
    running = len(stems) == len(folders) and all(re.fullmatch(r"(img)?\d+", s) for s in stems)
    return from_zero and running


def _is_sorted_into(outer: str, inner: str) -> bool:
    """p10/p10000032, where the outer folder is only the start of the ids in it."""
    return inner.startswith(outer) and inner[len(outer) :].isdecimal()


def _holds_no_person(folder: str) -> bool:
    """batch_2, 2021-03 or t1, but not a name with a date of birth."""
    named = re.match(r"[^\W\d_]{2,}[\W_]+[^\W\d_]{2,}[\W_]+\d{2,4}[-_.]?\d\d[-_.]?\d\d", folder)
    kind = _SHARD_FOLDER.fullmatch(folder) or _VIEW_FOLDER.fullmatch(folder)
    return bool(kind or (_NO_PERSON.search(folder) and not named))


def _name(file: str) -> str:
    return file.rpartition("/")[2]


def _stem(file: str) -> str:
    return re.sub(r"(\.nii|\.dcm|\.ome)?\.[a-z][a-z0-9]*$", "", _name(file), flags=re.IGNORECASE)
