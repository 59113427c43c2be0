import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.boundary.examples import private_data
from vpntk_jax.data.labels import spreadsheets, table_rows
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.sources.opening import open_images

CLEAN = "file,label,who\na/1.png,007,ann\nb/1.png,NA,bo\nb/é 2.PNG,NA,ann\n"
EXPECTED = (["a/1.png", "b/1.png", "b/é 2.PNG"], ["007", "NA", "NA"], ["ann", "bo", "ann"])


@pytest.fixture
def read(tmp_path):
    for name in EXPECTED[0]:
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(4, dtype=np.uint8) * 255).save(tmp_path / "images" / name)

    def read(table, name="t.csv", **options):
        (tmp_path / name).write_bytes(table if isinstance(table, bytes) else table.encode())
        source = open_images(tmp_path / "images", "who", labels=tmp_path / name, **options)
        data = private_data(source, ["007", "NA"], "who", None).checked()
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
        CLEAN.replace("who", "who,note")
        .replace("7,ann", '7,ann,"seen,\ntwice"')
        .replace(",bo", ",bo,"),
        "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_it_is_saved_gives_the_clean_result(read, table):
    assert read(table) == EXPECTED


def test_columns_by_flag_and_labels_in_any_case(read):
    table = CLEAN.replace("file,label", "scan,Finding").replace("NA,bo", "na,bo")
    assert read(table, file_column="Scan", label_column="finding")[1] == ["007", "na", "NA"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "empty"),
        ("file,label,who\n", "no rows"),
        (CLEAN.encode("cp1252"), "UTF-8.*--encoding"),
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
        (CLEAN.replace("NA,bo", "bo"), "line 3 .* 2 cells and the header 3"),
        (CLEAN.replace("NA,bo", "#N/A,bo"), "1 of 3 .* no label"),
        (CLEAN.replace("NA,ann", ",ann"), "merged cells"),
        (CLEAN.replace("007", '"007').replace("NA,bo", 'NA",bo'), "line 2 .* swallows .* line 3"),
        (
            'file,label,who,note\na/1.png,007,ann,"big, dark\nb/1.png,NA,bo,5" wide',
            "line 2 .* swallows .* line 3",
        ),
        (CLEAN.replace("NA,bo", "NA\0,bo"), "line 3 holds a NUL"),
        (CLEAN.replace("007", "").replace("NA", "#N/A"), "their column is empty"),
        (CLEAN + "label,file,who\n", "line 5 .* second header"),
        (CLEAN.replace("b/1.png,NA,bo\n", ""), r"no row .*b/1\.png.*--skip_unlisted"),
        (CLEAN.encode("utf-16-le").replace(b"\xe9", b"e"), "--encoding"),
    ],
)
def test_a_doubtful_table_names_its_cause(read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)


@pytest.mark.parametrize(("pattern", "persons"), [(r"\d", "112"), (r"^(\w)/", "abb")])
def test_persons_from_file_names(read, pattern, persons, tmp_path):
    assert persons_of(open_images(tmp_path / "images"), None, pattern) == list(persons)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF-16-BE"])
def test_a_named_encoding(read, encoding):
    assert read(CLEAN.encode(encoding), encoding=encoding) == EXPECTED
    with pytest.raises(InputError, match="--encoding must be"):
        read(CLEAN, encoding="hex")


def records():
    return list(csv.DictReader(io.StringIO(CLEAN)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", json.dumps(records(), indent=2)),
        ("t.json", "\n".join(map(json.dumps, records()))),
        ("t.NDJSON", "\r\n\r\n".join(map(json.dumps, records()))),
    ],
)
def test_json_as_an_array_or_in_lines(read, name, text):
    assert read(text, name) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '{"file": "a/1.png", "findings": "x"}\n{"file": "b/1.png", "label": "y"}',
            "--label_column",
        ),
        ('{"file": "a/1.png", "label": "x", "label": "y"}', "two values for 'label'"),
        ('{"file": "a/1.png"}\n\n{"file": ', "line 3"),
        ('[{"file": "a/1.png"}, 7]', "record 2"),
        ('[\n{"file": "a/1.png"},\n]', "line 3 .* not valid JSON"),
        ('{"file": "a/1.png"\n{"file": "b/1.png"}', "line 1 .* not valid JSON"),
        ('{"images": [{"file": "a/1.png"}]}', "one JSON object, with the keys images"),
        ('[{"file": "a/1.png", "label": {"name": "x"}}]', "'label' in record 1 .* is an object"),
        ("[]", "empty"),
        pytest.param("[" * 100_000, "line 1", id="deep"),
    ],
)
def test_doubtful_json(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, "t.jsonl")


def workbook(*sheets, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(sheet)
    book.save(content := io.BytesIO())
    return content.getvalue()


ROWS = [["Scans"], [], *csv.reader(io.StringIO(CLEAN))]


def test_a_workbook_with_a_title_notes_and_merged_cells(read):
    merged = workbook([["Read me"]], ROWS, change=lambda sheet: sheet.merge_cells("B5:B6"))
    assert read(merged, "t.xlsx") == EXPECTED
    numbered = [[*row[:2], who] for row, who in zip(ROWS[2:], ["who", 7, 8.0, 7], strict=True)]
    assert read(workbook(numbered), "t.xlsx")[2] == ["7", "8", "7"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: workbook(ROWS, ROWS), "sheets Sheet1, Sheet2"),
        (lambda: workbook(ROWS)[:-40], "damaged"),
        (lambda: CLEAN.encode(), "not a workbook"),
        (lambda: workbook(ROWS, change=lambda s: s.cell(4, 3, 1234567890123456789)), "rounded"),
        (lambda: workbook(ROWS, change=lambda s: s.cell(1_000_000, 16_000, "x")), "limit of"),
    ],
)
def test_a_doubtful_workbook(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content(), "t.xlsx")


def test_a_packed_table_is_not_blamed_on_its_encoding(read):
    with pytest.raises(InputError, match="unpack it"):
        read(gzip.compress(CLEAN.encode()), "t.csv.gz")


@pytest.mark.parametrize("cell", ["#N/A", "=B4"])
def test_an_error_or_a_bare_formula_is_not_an_empty_list(read, tmp_path, cell):
    (tmp_path / "t.xlsx").write_bytes(workbook(ROWS, change=lambda s: s.cell(5, 2, cell)))
    source = open_images(tmp_path / "images", labels=tmp_path / "t.xlsx", multi_label=True)
    assert source.labels[:2] == [("007",), None]


@pytest.mark.parametrize(
    ("module", "limit"),
    [(spreadsheets, "MAX_BYTES"), (table_rows, "MAX_ROWS"), (table_rows, "MAX_CELLS")],
)
def test_a_huge_table_is_refused_by_its_limit(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="passes the limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("row", "new"),
    [("2.png", "2.png"), ("train/2.png", "2.png"), ("2", "2"), ("7", "train/007.png")],
)
def test_a_new_file_never_takes_anothers_row(tmp_path, row, new):
    old = "train/7.png" if row == "7" else "train/2.png"
    (table := tmp_path / "t.csv").write_text(f"file,label\n{row},a\n")
    (root := tmp_path / "images/train").mkdir(parents=True)
    Image.new("L", (4, 4)).save(root.parent / old)
    assert open_images(root.parent, labels=table).names == [old]
    Image.new("L", (4, 4)).save(root.parent / new, "PNG")
    with pytest.raises(InputError, match="fits"):
        open_images(root.parent, labels=table, skip_unlisted=True)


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
