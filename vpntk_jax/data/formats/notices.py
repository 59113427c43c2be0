"""What to say of a folder's files from their names and headers, before any is decoded."""

import collections
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from vpntk_jax.data.checks.concerns import MOST_LOST, Concern, loss
from vpntk_jax.data.formats import masks
from vpntk_jax.data.formats.kinds import ARCHIVES, COMPANY, suffix_of
from vpntk_jax.data.formats.scans import Header
from vpntk_jax.errors import InputError, listed

_FEW_TABLES = 4  # So many arrays describe the whole set, and hold no image each.
_IDENTITY = ("issuers", "issuers", "names", "dates of birth")


def on_left_out(left_out: Mapping[str, str], kept: Collection[str]) -> Iterator[Concern]:
    names = collections.defaultdict(list)
    for name, what in left_out.items():
        names[what].append(name)
    yield from (Concern(f"Leaving out {what}: {listed(own)}") for what, own in names.items())
    if "masks" in names:
        folders = {posixpath.dirname(name) for name in kept}
        if worn := sorted(filter(masks.is_about_worn_masks, folders)):
            yield Concern(
                f"{names['masks'][0]} is taken for a segmentation mask, but beside {worn[0]} it "
                "may be an example; if so, rename its folder, as to with_mask",
                "grave",
            )


def on_foreign(
    foreign: Collection[str], kept: Collection[str], by_table: bool
) -> Iterator[Concern]:
    """A file with a readable namesake, as a camera's raw file has, is no loss; nor is one that
    a table need not list."""
    stems = set(map(_stem, kept)) if foreign else set()
    bare = set(map(posixpath.basename, stems))
    lost = [
        name
        for name in foreign
        if stems.isdisjoint((_stem(name), _stem(_stem(name))))
        and not (suffix_of(name) in COMPANY and posixpath.basename(_stem(name)) in bare)
    ]
    if len(lost) <= _FEW_TABLES and all(suffix_of(name) in COMPANY for name in lost):
        lost = []
    if lost and not by_table:
        kinds = listed(sorted({suffix_of(name) or "no extension" for name in lost}))
        yield from _on_thinned_folders(
            [n for n in lost if suffix_of(n) not in COMPANY], kept, kinds
        )
        yield loss(
            len(lost),
            len(lost) + len(kept),
            f"are in a format that cannot be read ({kinds}): {listed(lost, 3)}",
            "convert them to PNG, TIFF or NIfTI, or move them away",
        )
    elif foreign:
        yield Concern(f"Ignoring files in a format that cannot be read: {listed(foreign, 3)}")


def on_archives(
    others: Collection[str], kept: Collection[str], members: Callable[[str], Iterable[str]]
) -> Iterator[Concern]:
    """One that lies among the images may hold more of them, or may have been unpacked there."""

    def holds_more(archive: str) -> bool:
        top = archive.partition("/")[0] + "/"
        near = {posixpath.basename(name) for name in kept if name.startswith(top)}
        suffixes, inner = set(map(suffix_of, near)), map(posixpath.basename, members(archive))
        return bool(near) and any(suffix_of(n) in suffixes and n not in near for n in inner)

    if packed := next(filter(holds_more, _archive_stems(others)), None):
        yield Concern(
            f"{packed} holds further images, but an archive within the data is not read; unpack "
            "it, or move it away",
            "grave",
        )


def unread_names(left_out: Mapping[str, str], others: Collection[str]) -> dict[str, str]:
    """What to say if a class has no examples and one of these names, in lower case."""
    hidden = {posixpath.dirname(name) for name, what in left_out.items() if what == "masks"}
    return {
        posixpath.basename(stem).casefold(): f"{name} is not read; unpack it"
        for name, stem in _archive_stems(others).items()
    } | {
        part.casefold(): f"{folder}/ is taken for segmentation masks; rename the folder and class"
        for folder in sorted(hidden)
        for part in folder.split("/")
        if masks.by_path(f"_/{part}/") != "no"
    }


def on_headers(headers: Mapping[str, Header], as_acquired: bool) -> Iterator[Concern]:
    if series := [name for name, header in headers.items() if header.volumes > 1]:
        yield Concern(f"Reading only the first volume of each 4-D file: {listed(series, 3)}")
    if unknown := [name for name, header in headers.items() if not header.oriented]:
        yield Concern(
            f"the orientation of {listed(unknown, 3)} is unknown, so left and right may be "
            "swapped; set the qform or sform, as by converting from DICOM again",
            "grave" if as_acquired else "warning",
        )


def on_shared_identifiers(headers: Mapping[str, Header]) -> Iterator[Concern]:
    """One PatientID for two people would give one the other's label and budget."""
    firsts: dict[tuple[str | None, int], tuple[bytes, str]] = {}
    for name, header in headers.items():
        for place, digest in enumerate(header.identity):
            if digest is None:
                continue
            known, first = firsts.setdefault((header.patient, place), (digest, name))
            if known != digest:
                yield Concern(
                    f"{first} and {name} have one PatientID under two {_IDENTITY[place]}; give "
                    "each patient an identifier of their own, as in a table of files with "
                    "--labels and --person_column",
                    "grave",
                )
                return


def refuse_twins(kinds: Mapping[str, str]) -> None:
    """A scan and its export would count as two examples."""
    if len(set(kinds.values())) > 1:
        firsts: dict[str, str] = {}
        for name, kind in kinds.items():
            if kinds[first := firsts.setdefault(_stem(_stem(name)), name)] != kind:
                raise InputError(
                    f"{first} and {name} may be one image twice; choose with "
                    f"--format={kinds[first]} or --format={kind}"
                )


def _on_thinned_folders(
    lost: Collection[str], kept: Collection[str], kinds: str
) -> Iterator[Concern]:
    """A rare class may be lost nearly whole, and yet be few among all."""
    if len(lost) > MOST_LOST * (len(lost) + len(kept)):
        return
    gone, left = (
        collections.Counter(n.partition("/")[0] for n in own if "/" in n) for own in (lost, kept)
    )
    if thinned := [f"{top}/" for top in gone if gone[top] >= max(left[top], 2)]:
        yield Concern(
            f"most images in {listed(thinned, 3)} are in a format that cannot be read ({kinds}); "
            "convert them to PNG, TIFF or NIfTI, or move them away",
            "grave",
        )


def _stem(name: str) -> str:
    return name[: len(name) - len(suffix_of(name))].casefold()


def _archive_stems(names: Collection[str]) -> dict[str, str]:
    return {n: n[: -len(end)] for n in names for end in ARCHIVES if n.lower().endswith(end)}
