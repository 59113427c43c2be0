"""Whether the data's labels are those of the classes, so that a slip loses no examples."""

import collections
import re
from collections.abc import Iterator, Mapping

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks.concerns import MOST_LOST, Concern, loss
from vpntk_jax.data.labels.class_hints import classes_flag
from vpntk_jax.data.labels.classes import (
    Classes,
    Labelled,
    are_lists,
    is_no_finding,
    splits_concern,
)
from vpntk_jax.data.labels.persons import Source
from vpntk_jax.data.labels.spelling import near_miss
from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import listed

_MOST_COMPARED = 50  # Labels whose spelling is compared with the classes'.
_MOST_MISSPELT = 0.1  # Of a class, which may be too rare to count among all examples.


def label_concerns(source: Source, classes: Classes, unreadable: int = 0) -> Iterator[Concern]:
    """`unreadable` examples without a label are counted as lost elsewhere."""
    if classes.unlabelled:
        if not source.reading.get("unlabelled"):
            yield _unlabelled(source)
        return
    counts: collections.Counter[str | int] = collections.Counter()
    for label, count in collections.Counter(source.labels).items():
        parts = () if label is None else label if isinstance(label, tuple) else (label,)
        counts.update(dict.fromkeys(parts, count))
    found = sorted(text for part in counts if (text := str(part).strip()))
    if concern := splits_concern(found, classes.names if classes.source == "given" else ()):
        yield concern
    places = classes.places(counts)
    unlisted = {str(label): count for label, count in counts.most_common() if places[label] < 0}
    filled = set(places.values())
    empty = [name for at, name in enumerate(classes.names) if at not in filled]
    unread = source.unread if isinstance(source, ImageSource) else {}
    for name in empty:
        if cause := unread.get(name.casefold()):
            yield Concern(f"the class {name!r} has no examples: {cause}", "grave")
    if classes.multi_label:
        unlisted = {label: count for label, count in unlisted.items() if not is_no_finding(label)}
    compared = list(unlisted)[:_MOST_COMPARED]
    if slips := {name: near for name in empty if (near := near_miss(name, compared))}:
        pairs = [f"{name!r}, but {unlisted[near]:,} have {near!r}" for name, near in slips.items()]
        meant = classes_flag([slips.get(name, name) for name in classes.names])
        yield Concern(f"no example has the label {listed(pairs, 3)}; pass {meant}", "grave")
    else:
        sizes = [0] * len(classes.names)
        for part, count in counts.items():
            sizes[places[part]] += count * (places[part] >= 0)
        yield from _thinned(dict(zip(classes.names, sizes, strict=True)), unlisted, source.reading)
    if classes.multi_label:
        yield from _finding_concerns(source, classes, unlisted)
    else:
        yield from _class_concerns(source, classes, unlisted, are_lists(found))
    if (bare := source.labels.count(None) - unreadable) > 0:
        yield from _bare_concerns(bare, len(source.labels), source.reading)


def _unlabelled(source: Source) -> Concern:
    """Arrays come without labels on purpose, but a folder's table is easily forgotten."""
    if source.files is None and not source.headings:
        return Concern("The images have no labels, and are taken as one class")
    return Concern(
        "the images have no labels; name them with --labels, --label_column or --label_pattern, "
        "give the folder above the class folders, or pass --unlabelled for synthesis",
        "grave",
    )


def _thinned(
    sizes: Mapping[str, int], unlisted: Mapping[str, int], reading: Reading
) -> Iterator[Concern]:
    """Classes whose examples may be under another word or spelling."""
    empty = [name for name, size in sizes.items() if not size]
    meant = {label: near_miss(label, sizes) for label in list(unlisted)[:_MOST_COMPARED]}
    strange = {label: unlisted[label] for label, name in meant.items() if not name}
    on_purpose = reading.get("skip_unlisted") and len(sizes) - len(empty) > 1
    if empty and strange and not on_purpose:
        yield Concern(
            f"no example has the label {listed(list(map(repr, empty)), 3)}, while some have other "
            f"labels ({listed(list(map(repr, strange)), 3)}); type those in --classes"
            + ", or pass --skip_unlisted if those are other classes"
            * (len(sizes) - len(empty) > 1),
            "grave",
        )
    elif empty:
        yield Concern(f"These classes have no examples, and will be noise: {listed(empty)}")
    for name in () if reading.get("skip_unlisted") else sorted(set(filter(None, meant.values()))):
        slips = [label for label in meant if meant[label] == name]
        if (lost := sum(map(unlisted.__getitem__, slips))) > _MOST_MISSPELT * (lost + sizes[name]):
            yield Concern(
                f"{sizes[name]:,} examples have the label {name!r}, and {lost:,} more have "
                f"{listed(list(map(repr, slips)), 3)}; spell them alike, or pass --skip_unlisted "
                "if those are other classes",
                "grave",
            )


def _bare_concerns(bare: int, total: int, reading: Reading) -> Iterator[Concern]:
    """A blank cell is an accident, but columns and patterns are also ways to choose classes."""
    chooses = reading.get("label_columns") or reading.get("label_pattern")
    skips = reading.get("task") or (reading.get("uncertain") or "").lower() == "skip"
    if skips or (chooses and reading.get("skip_unlisted")):
        yield Concern(f"Leaving out {bare:,} examples, which are in none of the classes")
    elif chooses:
        remedy = "name the other classes too, or pass --skip_unlisted to use only these"
        yield loss(bare, total, "are in none of the classes", remedy)
    else:
        remedy = "label them or take them out, and look for merged cells in a table"
        yield loss(bare, total, "have no label", remedy)


def _class_concerns(
    source: Labelled, classes: Classes, unlisted: Mapping[str, int], lists: bool
) -> Iterator[Concern]:
    see_lists = "labels look like lists of findings; see --multi_label and --label_separator"
    if lists:
        yield Concern(f"Each is taken as one class, but some {see_lists}")
    if not unlisted:
        return
    lost, cause = sum(unlisted.values()), f"have other labels: {_with_slips(unlisted, classes)}"
    if source.reading.get("skip_unlisted"):
        yield Concern(f"Leaving out {lost:,} examples, which {cause}")
    else:
        remedy = "mend --classes or the labels, or pass --skip_unlisted to use only these classes"
        yield loss(lost, len(source.labels), cause, f"the {see_lists}" if lists else remedy)


def _finding_concerns(
    source: Labelled, classes: Classes, unlisted: Mapping[str, int]
) -> Iterator[Concern]:
    """A finding that is misread loses no example, but marks it as free of that finding."""
    most = MOST_LOST * len(source.labels)

    def holds_a_class(label: str) -> bool:
        parts = [part.strip() for part in re.split(r"[;,|+&/\[\]'\"]|(?<=\d) (?=\d)", label)]
        return max(classes.places(parts).values()) >= 0

    joined = [label for label in unlisted if holds_a_class(label)]
    if sum(unlisted[label] for label in joined) > most:
        text = f"findings such as {joined[0]!r} look like lists; name their --label_separator"
        yield Concern(text, "grave")
    elif unlisted:
        shown = _with_slips(unlisted, classes)
        yield Concern(f"Ignoring findings that are not among the classes: {shown}")
    said = any(is_no_finding(str(part)) for label in set(source.labels) for part in label or ())
    if said and (blank := source.labels.count(())) > most and not source.classes:
        yield Concern(
            f'some examples are labelled "No Finding", and {blank:,} are blank, as below a merged '
            "cell; fill those in",
            "grave",
        )


def _with_slips(unlisted: Mapping[str, int], classes: Classes) -> str:
    shown = [
        f"{label!r} ({count:,}" + f", close to {near!r}" * bool(near) + ")"
        for label, count in list(unlisted.items())[:8]
        for near in [near_miss(label, classes.names)]
    ]
    return listed([*shown, *list(unlisted)[8:]])
