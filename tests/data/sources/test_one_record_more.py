"""With one record more, of any odd kind, a run either stops or reads the others the same."""

import collections
import csv
import functools
import io
import itertools
import json
import random
import tarfile
import zipfile

import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.data.checks.spending import before_spending
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.sources.features import FeatureTable, open_source

TRIALS = 40
ROWS, ODD = range(8), 99
CLASSES = ["cat", "dog"]
ODD_LABELS = ["cat", "Dog", "fox", "", "cat|dog", '"', "#N/A", "label", ["cat"], 1, 1.5, True, None]
ODD_PERSONS = ["q1", "q1", "q1", "p1", "P1", "", 7, None]


def label(n):
    return CLASSES[n % 2]


def pixels(n, depth=()):
    return np.random.default_rng(n).integers(256, size=(8, 8, *depth), dtype=np.uint8)


@functools.cache
def picture(n, kind="png", deep=False):
    Image.fromarray(pixels(n) * np.uint16(9) if deep else pixels(n)).save(
        file := io.BytesIO(), kind
    )
    return file.getvalue()


@functools.cache
def dicom(n, frames=1, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.CTImageStorage
    values = pixels(n) if frames == 1 else np.moveaxis(pixels(n, (frames,)), 2, 0).copy()
    data.set_pixel_data(values, "MONOCHROME2", 8)
    data.update({"PatientID": f"p{n}", "StudyDescription": label(n)} | tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


@functools.cache
def nifti(n, slices=2):
    return nibabel.Nifti1Image(pixels(n, (slices,)), np.eye(4)).to_bytes()


def parquet(rows, names=None):
    about = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    table = pa.Table.from_pylist(rows, metadata=names and {"huggingface": json.dumps(about)})
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def parquet_row(n, **more):
    cell = {"bytes": picture(n), "path": f"{n}.png"}
    return {"image": cell, "label": n % 2, "who": f"p{n // 2}"} | more


def table(name, rows):
    if name.endswith(".jsonl"):
        return "\n".join(map(json.dumps, rows)).encode()
    if name == "dataset.json":
        return json.dumps({"labels": [list(row.values())[:2] for row in rows]}).encode()
    if name.endswith(".json"):
        return json.dumps(rows).encode()
    if name.endswith(".txt"):  # CelebA's lists.
        header = list(rows[0])[1:] if "attr" in name else []
        lines = [header, *(row.values() for row in rows)]
        return "\n".join(" ".join(map(str, line)) for line in lines).encode()
    writer = csv.DictWriter(text := io.StringIO(), max(rows, key=len), extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def files(pattern, content=picture):
    return {pattern.format(n=n, label=label(n), p=n // 2, n1=n + 1): content(n) for n in ROWS}


def listing(pattern, *keys):
    cells = {"label": label, "findings": label, "who": lambda n: f"p{n // 2}", "text": str}
    names = zip(ROWS, files(pattern), strict=True)
    return [{"file_name": name} | {key: cells[key](n) for key in keys} for n, name in names]


def labelled(pattern, name, *keys, **options):
    return files(pattern) | {name: listing(pattern, *keys)}, options


def celeba(folder, **options):
    names = ("Male", "Black_Hair", "Blond_Hair", "Brown_Hair")
    numbers = {n: f"{n + 1:06}.png" for n in (*ROWS, ODD)}
    marks = [{"": at} | {k: n >> b & 1 for b, k in enumerate(names)} for n, at in numbers.items()]
    lists = {
        "list_attr_celeba.txt": marks,
        "identity_CelebA.txt": [{"": at, "who": n // 2} for n, at in numbers.items()],
    }
    return files(folder + "/{n1:06}.png") | lists, options | {"person_column": "identity"}


def shards(*names, **options):
    parts = zip(names, np.array_split(ROWS, len(names)), strict=True)
    contents = {name: parquet(list(map(parquet_row, own.tolist())), CLASSES) for name, own in parts}
    return contents, options


# The files of each, where a list is a table; and the options.
LAYOUTS = {
    "classes": lambda: (files("{label}/{n}.png"), {}),
    "wrapped": lambda: (files("pets/{label}/{n}.png"), {"archive": True}),
    "wrapped_persons": lambda: (
        files("all/p{p}/{n}.png"),
        {"archive": True, "unlabelled": True, "person_pattern": "^([^/]+)/"},
    ),
    "split": lambda: (files("seg_train/{label}/{n}.png"), {"split": "train"}),
    "split_in_itself": lambda: (files("train/train/{label}/{n}.png"), {"split": "train"}),
    "split_and_table": lambda: (
        files("train/{label}/{n}.png") | {"t.csv": listing("{label}/{n}.png", "label")},
        {"split": "train", "labels": "t.csv"},
    ),
    "pattern": lambda: (files("{label}{n}.png"), {"label_pattern": "^([a-z]+)"}),
    "metadata_csv": lambda: labelled("images/{n}.png", "metadata.csv", "label"),
    "metadata_agrees": lambda: labelled("{label}/{n}.png", "metadata.csv", "label"),
    "metadata_jsonl": lambda: labelled("part{p}/{n}.png", "metadata.jsonl", "findings"),
    "captions": lambda: labelled("{label}/{n}.png", "metadata.jsonl", "text"),
    "stylegan": lambda: labelled("0000{p}/{n}.png", "dataset.json", "label"),
    "csv": lambda: (
        files("images/{n}.png") | {"t.csv": listing("{n}", "label", "who")},
        {"labels": "t.csv", "person_column": "who"},
    ),
    "jsonl": lambda: labelled("images/{n}.png", "t.jsonl", "findings", labels="t.jsonl"),
    "dicom": lambda: (files("{label}/IM{n}", dicom), {}),
    "dicom_tags": lambda: (
        files("IM{n}", dicom),
        {"label_column": "StudyDescription", "person_column": "PatientID"},
    ),
    "dicom_keyed": lambda: (
        files("{n}.dcm", dicom)
        | {"t.csv": [{"PatientID": f"p{n}", "label": label(n)} for n in ROWS]},
        {"labels": "t.csv", "file_column": "PatientID"},
    ),
    "tiff": lambda: (files("{label}/{n}.tif", functools.partial(picture, kind="tiff")), {}),
    "json": lambda: labelled("images/{n}.png", "t.json", "label", labels="t.json"),
    "nifti": lambda: (files("{label}/{n}.nii", nifti), {}),
    "celeba": lambda: celeba("img_align_celeba", task="hair"),
    "celeba_img": lambda: celeba("Img", task="gender"),
    "parquet": lambda: shards("data/train-0-of-2.parquet", "data/train-1-of-2.parquet"),
    "parquet_unnamed": lambda: shards("b.parquet", "c.parquet", split="train"),
    "parquet_slice": lambda: shards("train.parquet", split="train[:70%]"),
    "parquet_persons": lambda: shards("train.parquet", split="train[25%:]", person_column="who"),
}


def with_odd_file(contents, rng):
    """One file more, beside the others or not, and perhaps a row for it in a table."""
    model = rng.choice([name for name in contents if not isinstance(contents[name], list)])
    *folders, base = model.split("/")
    own = ("." + base.rpartition(".")[2]) * ("." in base)
    alike = {".png": picture(ODD), ".tif": picture(ODD, "tiff", True), ".nii": nifti(ODD)}.get(
        own, dicom(ODD)
    )
    shard = parquet([parquet_row(ODD)], rng.choice([CLASSES, CLASSES[::-1], None]))
    suffix, content = rng.choice(
        [(own, shard if own == ".parquet" else alike)] * 8
        + [(".png", picture(ODD)), (".jpg", picture(ODD, "jpeg")), (".png", b"damaged")]
        + [(".png", picture(ODD, deep=True)), (".heic", b"heic"), (".txt", b"note")]
        + [(".dcm", dicom(ODD)), ("", dicom(ODD, 3)), (".dcm", dicom(ODD, PatientID="p1"))]
        + [(".nii", nifti(ODD, 1)), (".nii", nifti(ODD)), (".parquet", shard)]
        + [(".dcm", dicom(ODD, ImageType="DERIVED\\SECONDARY\\LOCALIZER"))]
        + [(".dcm", dicom(ODD, IssuerOfPatientID="B", StudyDescription="CAT"))]
    )
    folders = folders[: rng.randrange(len(folders) + 2)]
    strange = ["cat", "other", "train", "test", "images", "img_align_celeba", "masks", "other/dog"]
    folders += [rng.choice(strange)] * rng.randrange(2)
    stems = ["new", "a", "train", "cat9", f"{ODD + 1:06}", base.removesuffix(own)]
    name = "/".join([*folders, rng.choice(stems) + suffix])
    more = contents | {name: content} if name not in contents else dict(contents)
    tables = [n for n in more if isinstance(more[n], list) and not n.endswith(".txt")]
    if (tables and rng.random() < 0.7) or (rng.random() < 0.1 and model.count("/") < 2):
        at = rng.choice(tables or ["metadata.csv", "metadata.jsonl"])
        rows = more.get(at, [])
        key, *others = rows[0] if rows else ("file_name", "label")
        others = rng.choice([others, others, ["label"], [*others, "label"], [*others, "patient"]])
        row = {key: f"p{ODD}" if key == "PatientID" else name}
        row |= {k: rng.choice(ODD_PERSONS if k == "who" else ODD_LABELS) for k in others}
        more[at] = rng.choice([[*rows, row], [row, *rows]]) if at.endswith("l") else [*rows, row]
    return more


def with_odd_row(contents, rng):
    """One row more in a parquet file."""
    name = rng.choice(list(contents))
    rows = pq.read_table(io.BytesIO(contents[name])).to_pylist()
    row = parquet_row(ODD, label=rng.choice([0, 1, -1, 5, None]), who=rng.choice(["a", "p1", None]))
    row["image"] |= rng.choice([{}, {}, {"path": None}, {"bytes": None}, {"bytes": dicom(ODD)}])
    rows.insert(rng.randrange(len(rows) + 1), row)
    return contents | {name: parquet(rows, CLASSES)}


def written(contents, path):
    """As a folder, a zip or a tar, by its name."""
    contents = {n: table(n, c) if isinstance(c, list) else c for n, c in contents.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    elif path.suffix == ".tar":
        with tarfile.open(path, "w") as archive:
            for name, content in reversed(contents.items()):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        for name, content in contents.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def as_read(data, person_column=None, person_pattern=None, **options):
    """Each row that counts, as (content, class, person); a guarantee per image names no person.

    The flags that let a run go on are set, so that no stop at a share of lost rows hides a fault.
    """
    source = open_source(data, person_column, skip_unreadable=True, skip_unlisted=True, **options)
    names = None if options.get("unlabelled") or options.get("task") else CLASSES
    classes = classes_of(source, names, unlabelled=True)
    persons = persons_of(source, person_column, person_pattern)
    before_spending(source, classes, persons)
    rows = source.features if isinstance(source, FeatureTable) else source.squares(8, 1)
    everyone = persons or itertools.repeat(None)
    return collections.Counter(
        (row.tobytes(), index, person)
        for row, index, person in zip(rows, classes.indices(source.labels), everyone, strict=False)
        if row is not None and index >= 0
    )


def compare(before, read_neighbour, about):
    """Whether the neighbour could be read at all."""
    try:
        after = read_neighbour()
    except InputError:
        return False
    assert not before - after, f"others are lost or read otherwise with {about}"
    assert len({person for _, _, person in after - before}) <= 1, about
    assert (after - before).total() <= 3, f"others are gained with {about}"  # Its own slices.
    return True


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files(layout, tmp_path):
    (contents, options), rng = LAYOUTS[layout](), random.Random(layout)
    is_parquet = layout.startswith("parquet")
    kinds = [""] if is_parquet else [".zip", ".tar"] + [""] * (not options.pop("archive", False))

    def read(own, name):
        path = written(own, tmp_path / name)
        in_folder = path.is_dir() and "labels" in options
        return as_read(
            path, **options | ({"labels": path / options["labels"]} if in_folder else {})
        )

    before = {kind: read(contents, f"before{kind}") for kind in kinds}
    assert all(len(own) > 1 and own == before[kinds[0]] for own in before.values())
    went_on = 0
    for trial in range(TRIALS):
        odd = with_odd_row if is_parquet and trial % 2 else with_odd_file
        more, kind = odd(contents, rng), rng.choice(kinds)
        new = {n: c if isinstance(c, list) else "" for n, c in more.items() if c != contents.get(n)}
        neighbour = functools.partial(read, more, f"{trial}{kind}")
        went_on += compare(before[kind], neighbour, f"{new} in {trial}{kind}")
    assert went_on


@pytest.mark.parametrize("key", ["images", "features"])
@pytest.mark.parametrize("in_file", [False, True])
def test_arrays(key, in_file, tmp_path):
    rng, shape = random.Random(key), (8, 8) if key == "images" else (64,)
    records = [(pixels(n).reshape(shape), label(n), f"p{n // 2}") for n in ROWS]

    def read(own):
        values, labels, persons = map(list, zip(*own, strict=True))
        if not in_file:
            return as_read((values if key == "images" else np.float32(values), labels))
        values = np.array(values).astype(np.uint8 if key == "images" else np.float32)
        np.savez(tmp_path / "a.npz", **{key: values}, labels=labels, who=persons)
        return as_read(tmp_path / "a.npz", "who")

    before, went_on = read(records), 0
    for _ in range(TRIALS):
        odd = pixels(ODD).reshape(shape)
        odd = rng.choice([odd, odd, odd * 0, odd / 255, odd * np.uint16(257)])
        record = (
            odd,
            rng.choice([own for own in ODD_LABELS if own != ["cat"]]),
            rng.choice(ODD_PERSONS),
        )
        at = rng.randrange(len(records))
        more = [*records[:at], record, *records[at:]]
        went_on += compare(before, functools.partial(read, more), record[1:])
    assert went_on


@pytest.mark.parametrize("person_column", [None, "who"])
def test_tfds(prepare_tfds, person_column, tmp_path):
    import tensorflow_datasets as tfds

    features = {
        "image": tfds.features.Image(),
        "label": tfds.features.ClassLabel(names=CLASSES),
        "who": np.int64,
    }

    def read(rows):
        folder = tmp_path / str(max(rows))
        records = {
            n: {"image": io.BytesIO(picture(n)), "label": n % 2, "who": n // 2} for n in rows
        }
        name = prepare_tfds(folder, features, {"train": records})
        return as_read(name, person_column, tfds_dir=folder, split="train[:45%]")

    before = read(ROWS)
    assert 1 < len(before) < len(ROWS)
    for odd in (ODD, ODD + 1):
        assert compare(before, functools.partial(read, [*ROWS, odd]), odd)
