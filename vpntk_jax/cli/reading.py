"""Flags that name data and say how to read it, and the command that shows what they do."""

from vpntk_jax.cli.base import LIST, RANGE, SWITCH, TEXT, WHOLE, Command, Flag, Result
from vpntk_jax.errors import listed

# One for each key of `Reading`, but for --unit and --group_column, which few commands take.
_READING: dict[str, Flag] = {
    "split": (TEXT, "The split to read, such as train; for parquet and TFDS also train[:80%]."),
    "format": (TEXT, "Which to read in a mixed folder: pictures, dicom, nifti or parquet."),
    "labels": (TEXT, "A table that labels the images, in place of class folders."),
    "encoding": (TEXT, "The table's encoding, such as cp1252, if it is not UTF-8."),
    "file_column": (TEXT, "The table's column of file names, or of a DICOM id such as PatientID."),
    "label_column": (TEXT, "The column or DICOM tag of labels, if it is not label or class."),
    "label_columns": (LIST, "One column for each class, holding 1, 0, -1 (uncertain) or nothing."),
    "label_pattern": (TEXT, "A regular expression whose first group is a file name's label."),
    "label_key": (TEXT, "The TFDS feature or .npz array of labels, such as attributes/Male."),
    "multi_label": (SWITCH, "An image may have any number of labels."),
    "label_separator": (TEXT, "The sign between several labels in one cell, such as '|'."),
    "uncertain": (TEXT, "What -1 in --label_columns means: absent (default), present or skip."),
    "unlabelled": (SWITCH, "Take all images as one class, whatever their folders."),
    "task": (TEXT, "gender or hair, for a CelebA folder."),
    "tfds_dir": (TEXT, "Where TFDS data sets were prepared (default: TFDS's own folder)."),
    "framing": (TEXT, "How an image becomes square: crop (default), pad or stretch."),
    "window": (TEXT, "CENTRE,WIDTH in place of a scan's own window, or a name such as lung."),
    "value_range": (RANGE, "LOW,HIGH: the values of black and white, such as 0,4095 for 12 bits."),
    "skip_unreadable": (SWITCH, "Leave out files that cannot be decoded."),
    "skip_unlisted": (SWITCH, "Leave out images that are not in --classes or in the table."),
    "ignore_checks": (SWITCH, "Go on although the data looks misread."),
}
READING = tuple(_READING)

FLAGS: dict[str, Flag] = _READING | {
    "classes": (LIST, "The class names, with commas. They are published, so a spend needs them."),
    "data": (TEXT, "A folder, zip or tar of images or scans; parquet; .npz; tfds:NAME; or digits."),
    "group_column": (TEXT, "The column, DICOM tag or array of subgroups, such as PatientSex."),
    "person_column": (TEXT, "Protect whole persons, named by this column, DICOM tag or array."),
    "person_pattern": (
        TEXT,
        "Protect whole persons, named by this regular expression's first group in a file's name.",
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
