import numpy as np
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.boundary.examples import private_data
from vpntk_jax.data.sources.opening import open_images

CLEAN = "file,label,who\na/1.png,007,ann\nb/1.png,NA,bo\nb/é 2.PNG,NA,ann\n"
EXPECTED = (["a/1.png", "b/1.png", "b/é 2.PNG"], ["007", "NA", "NA"], ["ann", "bo", "ann"])


@pytest.fixture
def read(tmp_path):
    for name in EXPECTED[0]:
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(4, dtype=np.uint8) * 255).save(tmp_path / "images" / name)

    def read(table, **options):
        (tmp_path / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        source = open_images(tmp_path / "images", "who", labels=tmp_path / "t.csv", **options)
        data = private_data(source, None, "who", None).checked()
        return source.names, source.labels, data.persons

    return read


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,\n"),
        "\ufeff" + CLEAN,
        'Scans, "batch 2;;\n\n' + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("file,label,who", '"File Name","CLASS",Who'),
        CLEAN.replace("a/", "C:\\Users\\me\\a\\").replace("b/", ".\\b\\"),
        CLEAN.replace(".png", ".PNG").replace("b/é 2.PNG", "e\u0301 2"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN + CLEAN,
        "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_it_is_saved_gives_the_clean_result(read, table):
    assert read(table) == EXPECTED


def test_columns_by_flag_and_labels_in_any_case(read):
    table = CLEAN.replace("file,label", "scan,Finding").replace("NA,bo", "na,bo")
    assert read(table, file_column="Scan", label_column="finding")[1] == ["007", "na", "na"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "empty"),
        ("file,label,who\n", "no rows"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (
            CLEAN.replace("label", "finding"),
            "header seems to be file, finding, who.*--label_column",
        ),
        (CLEAN.replace("who", "who,class"), "several columns"),
        (CLEAN.replace("007", "cat, wild"), "line 2 .* more cells"),
        (CLEAN.replace("007", '"cat'), "line 2 .* never closed"),
        (CLEAN.replace("a/1.png", "1.png"), "line 2 .* fits a/1.png, b/1.png"),
        (CLEAN + "a/1.png,NA,ann\n", "lines 2 and 5"),
        (CLEAN + "../t.csv,NA,cy\n", "line 5 names it, but it is not there"),
        (CLEAN.replace(",bo", ","), "name no person: b/1.png"),
        (CLEAN.replace(",bo", ",Ann"), "one person"),
        (CLEAN.replace("ann", "07").replace("bo", "7"), "one person"),
        (CLEAN.replace("ann", "1001").replace("bo", '"1,001"'), "one person"),
        (CLEAN.replace(",bo", ",#N/A"), "name no person: b/1.png"),
        (CLEAN.replace("NA,bo", "NA.,bo"), "written in two ways"),
        (CLEAN.replace("NA,bo", "ＮＡ,bo"), "written in two ways"),
    ],
)
def test_a_doubtful_table_names_its_cause(read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)


@pytest.mark.parametrize(("pattern", "persons"), [(r"\d", "112"), (r"^(\w)/", "abb")])
def test_persons_from_file_names(read, pattern, persons, tmp_path):
    assert private_data(open_images(tmp_path / "images"), None, None, pattern).persons == list(
        persons
    )


@pytest.fixture
def splits(tmp_path):
    for name in ("train/1.jpg", "train/2.jpg", "val/1.jpg", "north/1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4)).save(tmp_path / name)

    def read(folder, rows, **options):
        (tmp_path / "t.csv").write_text("file,label\n" + rows.replace(" ", "\n"))
        return open_images(tmp_path / folder, labels=tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    "rows",
    [
        "val/1.jpg,a",
        "D:\\old\\test\\1.jpg,a",
        "north/1.jpg,a",
        "train/2.jpg,a south/1.jpg,b",
        "east/1.jpg,a west/1.jpg,a",
    ],
)
def test_another_folders_row_never_labels_this_folders_file(splits, rows):
    with pytest.raises(InputError, match="--split"):
        splits("train", rows, skip_unreadable=True)


def test_a_moved_folder_is_found_and_a_split_takes_its_own_rows(splits):
    assert splits("train", "/old/training/1.jpg,a /old/training/2.jpg,b").labels == ["a", "b"]
    rows = "train/1.jpg,a train/2.jpg,b val/1.jpg,c"
    assert splits(".", rows, split="train").labels == ["a", "b"]
    assert splits(".", rows, split="val").labels == ["c"]
