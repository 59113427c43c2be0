"""Data sets that tensorflow-datasets has prepared, read without TensorFlow or a network."""

import functools
import io
import operator
import os
from typing import Any

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.classes import label_name
from vpntk_jax.data.encoded import from_encoded
from vpntk_jax.data.pictures import open_picture
from vpntk_jax.errors import InputError, listed


def from_tfds(
    name: str,
    *,
    split: str,
    folder: str | os.PathLike[str] | None,
    label_key: str | None,
    person_key: str | None,
    skip_unreadable: bool,
) -> ImageSource:
    import tensorflow_datasets as tfds  # Takes ten seconds.

    title = f"tfds:{name}"
    builder = _prepared(tfds, name, folder)
    features = _by_path(builder.info.features, tfds.features.FeaturesDict)
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    image_key = "image" if "image" in images else next(iter(images), None)
    if image_key is None or "/" in image_key:
        raise InputError(f"{title} has no image feature at its top level")
    try:
        # TFDS's own decoder turns a palette's indices into grey levels.
        decoders = {image_key: tfds.decode.SkipDecoding()}
        records = builder.as_data_source(split=split, decoders=decoders)
    except (AssertionError, KeyError, ValueError) as error:
        splits = listed(builder.info.splits)
        raise InputError(f"cannot read the split {split!r} of {title}; it has {splits}") from error
    except NotImplementedError as error:
        raise InputError(
            f"{title} is in TFRecord files, which need TensorFlow; prepare it with "
            "--file_format=array_record"
        ) from error

    def column(flag: str, key: str) -> list[str | None]:
        feature = features.get(key)
        if feature is None or feature.shape != ():
            scalars = [key for key, feature in features.items() if feature.shape == ()]
            raise InputError(
                f"{title} has no {key!r}; set --{flag} to one of {listed(scalars, 50)}"
            )
        values = (functools.reduce(operator.getitem, key.split("/"), r) for r in records)
        if isinstance(feature, tfds.features.ClassLabel):
            return [feature.int2str(int(value)) if value >= 0 else None for value in values]
        return [label_name(value.item() if hasattr(value, "item") else value) for value in values]

    return from_encoded(
        title,
        [str(row) for row in range(len(records))],
        column("label_key", label_key or "label"),
        lambda row: open_picture(io.BytesIO(records[row][image_key])),
        skip_unreadable=skip_unreadable,
        persons=column("person_column", person_key) if person_key else None,
    )


def _prepared(tfds: Any, name: str, folder: str | os.PathLike[str] | None) -> Any:
    """From the files alone: a builder's code could go online, or want TensorFlow."""
    try:
        return tfds.core.read_only_builder.builder_from_files(name, data_dir=folder)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(
            f"tfds:{name} is not prepared in {folder or 'the TFDS folder'}; run `tfds build {name} "
            "--file_format=array_record`, or name its folder with --tfds_dir"
        ) from error


def _by_path(features: Any, nested: type, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, feature in features.items():
        inner = isinstance(feature, nested)
        flat |= _by_path(feature, nested, f"{prefix}{key}/") if inner else {prefix + key: feature}
    return flat
