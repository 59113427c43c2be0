"""Data sets that tensorflow-datasets has prepared, read without TensorFlow or a network."""

import functools
import io
import operator
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from vpntk_jax.data.base import ImageSource, Indices, Reading, image_source
from vpntk_jax.data.decoding import Decode
from vpntk_jax.data.formats.pictures import open_picture
from vpntk_jax.data.labels import labelling
from vpntk_jax.data.labels.classes import split_names
from vpntk_jax.data.labels.labelling import Column
from vpntk_jax.data.preparation import preparation_of
from vpntk_jax.data.reading import is_multi_label
from vpntk_jax.data.sources import slices
from vpntk_jax.errors import InputError, listed


def from_tfds(name: str, person_key: str | None, usual_split: str, reading: Reading) -> ImageSource:
    import tensorflow_datasets as tfds  # Takes ten seconds.

    title, preparation = f"tfds:{name}", preparation_of(reading)
    builder = _prepared(tfds, name, reading.get("tfds_dir"))
    features = _by_path(builder.info.features, tfds.features.FeaturesDict)
    images = sorted(key for key in features if isinstance(features[key], tfds.features.Image))
    image_key = "image" if "image" in images else next(iter(images), None)
    if image_key is None or "/" in image_key:
        raise InputError(f"{title} has no image feature at its top level")
    keys = _keys(features, person_key, reading)
    usable = [key for key, feature in features.items() if len(getattr(feature, "shape", "..")) < 2]
    for column, key in keys.items():
        if key not in usable:
            flag = "label_key" if column.flag == "label_column" else column.flag
            raise InputError(f"{title} has no {key!r}; set --{flag} to one of {listed(usable, 50)}")
    candidates = sorted(filter(labelling.is_person_heading, usable))
    class_names = {key: getattr(features[key], "names", None) for key in usable}
    records_of = functools.cache(lambda split: _records(tfds, builder, split, image_key, title))
    sizes = {split: info.num_examples for split, info in builder.info.splits.items()}
    who = [person_key] if person_key else candidates

    def hashed(split: str) -> Iterator[bytes]:
        for record in map(records_of(split).__getitem__, range(sizes[split])):
            cells = {key: _text(record, key, class_names[key], reading) for key in who}
            person = cells[person_key].strip() if person_key else slices.likeliest_id(cells)
            yield person.encode() or record[image_key]

    split = reading.get("split") or usual_split
    split = "+".join(f"{own}/" for own in sizes) if split == "all" else split
    chosen = slices.chosen_rows(split, sizes, hashed, title)
    places = [(records_of(own), row) for own, rows in chosen.items() for row in rows.tolist()]

    def fetch(rows: Indices) -> Iterator[Decode]:
        for records, row in map(places.__getitem__, rows.tolist()):
            yield functools.partial(open_picture, io.BytesIO(records[row][image_key]), preparation)

    texts: dict[str, list[str]] = {key: [] for key in (*keys.values(), *candidates)}
    for record in (records[row] for records, row in places if texts):
        for key, own in texts.items():
            own.append(_text(record, key, class_names[key], reading))
    names = [str(row) for row in range(len(places))]
    classes = next((class_names[k] for c, k in keys.items() if c.flag == "label_column"), None)
    cells = {column: texts[key] for column, key in keys.items()}
    fields = {"classes": classes} | labelling.from_cells(cells, names, reading)
    fields["person_candidates"] = {key: texts[key] for key in candidates}
    fields["sifted"] = slices.by_hash(split)
    return image_source(title, names, fetch, reading, headings=usable, **fields)


def _keys(features: dict[str, Any], person_key: str | None, reading: Reading) -> dict[Column, str]:
    """The feature behind each column. A group, such as CelebA's attributes, gives several."""
    key = reading.get("label_key") or "label"
    group = f"{key}/" if reading.get("label_key") else "attributes/"
    # TFDS lists features in an order that changes from one process to the next.
    inner = sorted(name.removeprefix(group) for name in features if name.startswith(group))
    several = split_names(reading.get("label_columns"))
    several = several or (inner if is_multi_label(reading) and key not in features else [])
    keys = {Column("label_columns", (n,)): group + n if n in inner else n for n in several}
    if not keys and not reading.get("unlabelled"):
        keys = {Column("label_column", (key,)): key}
    others = {"person_column": person_key, "group_column": reading.get("group_column")}
    return keys | {Column(flag, (name,)): name for flag, name in others.items() if name}


def _text(record: Any, key: str, class_names: Any, reading: Reading) -> str:
    value = np.asarray(functools.reduce(operator.getitem, key.split("/"), record)).tolist()
    return labelling.as_text(labelling.named(value, class_names), reading)


def _records(tfds: Any, builder: Any, split: str, image_key: str, title: str) -> Any:
    """A whole split: TFDS's own slices go by position, and its parquet source ignores them."""
    if missing := [p.name for p in builder.info.splits[split].filepaths if not p.exists()]:
        raise InputError(f"{title} lacks the shards {listed(missing)}; prepare it again")
    try:
        # TFDS's own decoder turns a palette's indices into grey levels.
        return builder.as_data_source(split, decoders={image_key: tfds.decode.SkipDecoding()})
    except NotImplementedError as error:
        raise InputError(
            f"{title} is in TFRecord files, which need TensorFlow; prepare it with "
            "--file_format=array_record"
        ) from error


def _prepared(tfds: Any, name: str, folder: str | os.PathLike[str] | None) -> Any:
    """From the files alone: a builder's code could go online, or want TensorFlow."""
    try:
        return tfds.core.read_only_builder.builder_from_files(name, data_dir=folder)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        route = "the folder of its images"
        if name.startswith("celeb_a"):
            route = (
                "CelebA's own folder (img_align_celeba/ beside list_attr_celeba.txt), with --task"
            )
        raise InputError(
            f"tfds:{name} is not prepared in {folder or 'the TFDS folder'} (see --tfds_dir). "
            f"`tfds build {name} --file_format=array_record` may need TensorFlow, and its download "
            f"often fails; it is simpler to give as --data {route}"
        ) from error


def _by_path(features: Any, nested: type, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, feature in features.items():
        inner = isinstance(feature, nested)
        flat |= _by_path(feature, nested, f"{prefix}{key}/") if inner else {prefix + key: feature}
    return flat
