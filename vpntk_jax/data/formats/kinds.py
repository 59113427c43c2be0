"""Tells pictures, DICOM and NIfTI files apart, by a file's name or else its first bytes."""

import re
import zlib
from collections.abc import Callable

from vpntk_jax.data.formats import pictures

FOREIGN = "foreign"  # An image in a format that has no reader here.
START_BYTES = 1024
# No reader takes these, and they hold labels, features or a logo as often as images.
COMPANY = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".svg")
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")

_SUFFIXES = {
    "dicom": ".dcm .dicom .ima .dcm.gz .dicom.gz .ima.gz",
    "nifti": ".nii .nii.gz",
    FOREIGN: ".heic .heif .hif .avif .jxl .jxr .exr .svg .cr2 .cr3 .nef .arw .dng .orf .raf .rw2 "
    ".svs .ndpi .mrxs .scn .bif .vsi .czi .nd2 .lif .lsm .oib .btf .e2e .mha .mhd .nrrd .mgh .mgz "
    ".mnc .img .mrc .npy .npz .mat .h5 .hdf5 .mp4 .mov .avi .mkv .webm",
    None: ".csv .tsv .jsonl .ndjson .xlsx .xls .ods .txt .json .xml .md .html .pdf .zip .parquet",
}
_KINDS = {suffix: kind for kind, own in _SUFFIXES.items() for suffix in own.split()}
# A UID's last part is no suffix.
_SUFFIX = re.compile(r"(\.(nii|dcm|dicom|ima)(?=\.gz$))?\.[a-z][a-z0-9]*$", re.IGNORECASE)
_PACKED = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)
_IMAGE_START = re.compile(rb"\xff\xd8\xff|\x89PNG|II\*\0|MM\0\*|....ftyp(hei|mif|avi)", re.DOTALL)


def suffix_of(name: str) -> str:
    match = _SUFFIX.search(name)
    return match[0].lower() if match else ""


def is_scan(content: bytes) -> bool:
    """By the first bytes of a DICOM or NIfTI file."""
    start = _unpacked(content[: 2**12])
    return start[128:132] == b"DICM" or start[344:348] == b"n+1\0" or start[4:7] == b"n+2"


def kind_of(name: str, start: Callable[[], bytes], is_picture: Callable[[], bool]) -> str | None:
    """One of "pictures", "dicom", "nifti" and `FOREIGN`; None for what is no image."""
    if (suffix := suffix_of(name)) in pictures.suffixes():
        return "pictures"
    if suffix in _KINDS and suffix != ".img":  # Some scanners name their DICOM files so.
        return _KINDS[suffix]
    if _is_dicom(first := start(), named=bool(suffix)):
        return "dicom"
    if not suffix and first and is_picture():
        return "pictures"
    inner = suffix_of(_PACKED.sub("", name))
    return (
        FOREIGN
        if _IMAGE_START.match(first) or _KINDS.get(inner) or inner in pictures.suffixes()
        else None
    )


def _is_dicom(start: bytes, named: bool) -> bool:
    start = _unpacked(start)
    # Old files have no preamble, and begin with a tag of group 2 or 8.
    return start[128:132] == b"DICM" or (not named and start[:2] in (b"\2\0", b"\b\0"))


def _unpacked(start: bytes) -> bytes:
    if not start.startswith(b"\x1f\x8b"):
        return start
    try:
        return zlib.decompressobj(wbits=31).decompress(start, START_BYTES)
    except zlib.error:
        return b""
