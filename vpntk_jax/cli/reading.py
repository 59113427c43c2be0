"""Flags that name data and say how to read it, and the command that shows what they do."""

from vpntk_jax.cli.base import LIST, RANGE, SWITCH, TEXT, WHOLE, Command, Flag, Result
from vpntk_jax.errors import listed

# One for each key of `Reading`, but for --unit and --group_column, which few commands take.
_READING: dict[str, Flag] = {
    "split": (
        TEXT,
        "The folder above the class folders, such as train; or a split of parquet files, TFDS, "
        "MedMNIST or CelebA. parquet and TFDS take slices, such as train[:50%].",
    ),
    "format": (
        TEXT,
        "Which files to read where a folder holds several kinds: pictures, dicom, nifti or "
        "parquet.",
    ),
    "labels": (TEXT, "A table that labels the images, in place of class folders."),
    "encoding": (TEXT, "The encoding of the table's text, such as cp1252, if it is not UTF-8."),
    "file_column": (
        TEXT,
        "The table's column of file names, if it is not file, image, path or the like. For DICOM "
        "also a column of PatientID, AccessionNumber or a Study, Series or SOPInstanceUID.",
    ),
    "label_column": (
        TEXT,
        "The column or DICOM tag of labels, if it is not label, class or category.",
    ),
    "label_columns": (LIST, "One column for each class, holding 1, 0, -1 (uncertain) or nothing."),
    "label_pattern": (
        TEXT,
        "A regular expression whose first group is the label in each file's name, or in its path "
        "if the expression has a slash.",
    ),
    "label_key": (TEXT, "The TFDS feature or .npz array of labels, such as attributes/Male."),
    "multi_label": (
        SWITCH,
        "An image may have any number of labels: from --label_columns, --label_separator, a "
        "multi-hot array or CelebA's attributes.",
    ),
    "label_separator": (TEXT, "What parts the labels in a cell, such as '|'."),
    "uncertain": (TEXT, "What -1 in --label_columns means: absent (default), present or skip."),
    "unlabelled": (SWITCH, "Take all images as one class, whatever their folders."),
    "task": (TEXT, "gender or hair, for a CelebA folder."),
    "tfds_dir": (TEXT, "Where TFDS data sets were prepared (default: TFDS's own folder)."),
    "framing": (TEXT, "How an image becomes square: crop (default), pad or stretch."),
    "window": (
        TEXT,
        "CENTRE,WIDTH in place of a scan's own window, or one of abdomen, bone, brain, liver, "
        "lung, mediastinum and soft_tissue.",
    ),
    "value_range": (
        RANGE,
        "LOW,HIGH: black and white in arrays, and in files of more than 8 bits (default: by the "
        "type, such as 0,65535 for uint16 and 0,1 for floats).",
    ),
    "skip_unreadable": (SWITCH, "Leave out files that cannot be decoded."),
    "skip_unlisted": (
        SWITCH,
        "Leave out, on purpose, examples whose label is not in --classes, or that have no label "
        "or no row in the table.",
    ),
    "ignore_checks": (SWITCH, "Go on although the data looks misread."),
}
READING = tuple(_READING)

FLAGS: dict[str, Flag] = _READING | {
    "classes": (
        LIST,
        "The public list of classes, with commas. Without it, the data's labels are published "
        "without noise.",
    ),
    "data": (
        TEXT,
        "Pictures, DICOM or NIfTI files in a folder, a zip or a tar; parquet files; an .npz file; "
        "tfds:NAME; or digits. Classifiers also take an .npz file with features.",
    ),
    "group_column": (
        TEXT,
        "The table column, DICOM tag (PatientSex), TFDS feature or .npz array that names "
        "subgroups.",
    ),
    "person_column": (
        TEXT,
        "Protect whole persons, named by this table column, DICOM tag (PatientID), TFDS feature "
        "or .npz array; for CelebA, identity.",
    ),
    "person_pattern": (
        TEXT,
        "Protect whole persons, named by the first group of this regular expression in each "
        "file's name, or in its path if the expression has a slash.",
    ),
}


def _seen(result: Result) -> str:
    persons = "" if result["persons"] is None else f" of {result['persons']:,} persons"
    counts = listed([f"{name} {count:,}" for name, count in result["classes"].items()], 20)
    stops = result["stops"]
    return "\n".join(
        [
            f"{result['images']:,} images{persons}: {counts}",
            *(f"{'Stops a spend' if w in stops else 'Warning'}: {w}" for w in result["warnings"]),
            f"Wrote preview.html, preview.json and seen/. {result['notice']}",
        ]
    )


COMMANDS: dict[str, Command] = {
    "preview": Command(
        "Show the data as the models will get it. Spends nothing; its output is sensitive.",
        ("data", "out"),
        ("classes", "person_column", "person_pattern", "unit", "size", "channels", *READING),
        _seen,
        {"size": (WHOLE, "The pictures' side: 32 (default) as for synthesis; 224 for train.")},
    ),
}
