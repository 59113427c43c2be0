import pathlib
import re
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax.commands.fit import Tuning
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.models.generators.loading import load_generator

_HERE = pathlib.Path(__file__).parent
# As in `gpu_check --small`, so that these runs share their compiled programs.
_TINY_RUN = "--steps=2 --images_per_step=4 --count=20 --scoring_steps=1 --probe_images=0"
_SMALL_BACKBONE = "--backbone=resnet18 --input_size=32"


def test_every_binary_has_a_smoke_test():
    """A smoke test gives the `run` fixture a string that starts with the binary's name."""
    files = (_HERE.parents[1] / "experiments").glob("*.py")
    binaries = {file.stem for file in files if '"__main__"' in file.read_text("utf-8")}
    tests = "".join(file.read_text("utf-8") for file in _HERE.glob("test_*.py"))
    assert "dimension" in binaries
    assert binaries - set(re.findall(r'"(\w+) (?:--|{)', tests)) == set()


@pytest.fixture
def features(clusters, tmp_path):
    """Two rows a person."""
    rows, labels = np.tile(clusters[0], (2, 1)), np.tile(clusters[1], 2)
    np.savez(tmp_path / "a_b.npz", features=rows, labels=labels, persons=np.arange(3000) % 1500)
    return tmp_path / "a_b.npz"


@pytest.mark.parametrize(
    ("arguments", "table", "rows"),
    [
        ("feature_shift --features={tmp} --data=a --backbones=b --sample=90", "feature_shift", 1),
        ("dimension --dimensions=10 --draws=2 --trials=1", "dimension_error", 16),
        (
            "pca --train={file} --test={file} --other={file} --sizes=90 --components=3 "
            "--dimensions=10 --trials=1",
            "pca",
            8,
        ),
        ("mean_subtraction --offsets=2 --imbalances=10 --trials=1", "mean_subtraction", 3),
    ],
    ids=lambda value: str(value).split()[0],
)
def test_an_experiment_writes_its_table_and_plot(run, arguments, table, rows, features, tmp_path):
    assert len(run(arguments.format(tmp=tmp_path, file=features), table)) == rows
    assert (tmp_path / f"{table}.png").read_bytes().startswith(b"\x89PNG")


def test_the_classifier_is_scored_beside_its_ceiling_and_forecast(run, features):
    options = f"--train={features} --test={features} --epsilons=1 --trials=1 --full_sizes=6000"
    (row,) = run(f"classifier_accuracy --seed=0 {options}", "classifier_accuracy")
    scores = [row[name] for name in ("accuracy", "no privacy", "with the whole set's noise")]
    assert min(map(float, scores)) > 0.9


def test_both_units_are_scored(run, features):
    rows = run(
        f"per_person --train={features} --test={features} --epsilons=1 --trials=1", "per_person"
    )
    assert [row["unit"] for row in rows] == ["image", "person"]
    assert min(float(row["accuracy"]) for row in rows) > 0.9


@pytest.mark.parametrize("step_sizes", ["", "1"])
def test_the_opacus_benchmark_scores_each_side(run, features, step_sizes):
    if step_sizes:
        pytest.importorskip("opacus", reason="Opacus is in the `benchmark` extra")
    options = f"--test={features} --trials=1 --step_sizes={step_sizes}"
    rows = run(f"benchmark_opacus --train={features} {options}", "benchmark_opacus")
    assert len(rows) == 1 + bool(step_sizes)
    assert min(float(row["accuracy"]) for row in rows) > 0.9


def test_patients_who_are_also_in_train_are_scored_apart(run, stripes, resnet, tmp_path):
    """Of the 15 images of test/, the first 5 are of patients in train/."""
    for split, rows in [("train", range(0, 150, 3)), ("test", range(1, 150, 10))]:
        for number, row in enumerate(rows, start=45 if split == "test" else 0):
            (folder := tmp_path / split / stripes[1][row]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(stripes[0][row]).save(folder / f"person{number}_virus.png")
    options = f"--features={tmp_path}/kept --classes=across,down --epsilon=50 --trials=1"
    rows = run(f"chest_xrays --data={tmp_path} {options} {_SMALL_BACKBONE}", "chest_xrays")
    assert [row["images"] for row in rows] == ["15", "15", "10", "10"]
    assert [row["model"] for row in rows[:2]] == ["no privacy", "per patient"]
    assert min(float(row["auc"]) for row in rows) > 0.8


def test_extracted_features_keep_their_labels(run, photos, resnet, tmp_path):
    run(f"extract_features --data={photos} --name=f --backbone=resnet18 --input_size=32 --sample=9")
    with np.load(tmp_path / "f.npz") as saved:
        assert saved["features"].shape == (9, 512)
        assert set(saved["labels"]) == {"across", "down"}


def test_the_gpu_check_runs_both_jobs_on_a_cpu(run, stripes, write_folder, resnet, tmp_path):
    """In this file, so that it shares its compiled programs with its neighbours."""
    for split in ("train", "test"):
        write_folder(tmp_path / "data" / split, *(part[::10] for part in stripes))
    rows = run(
        f"gpu_check --small --data={tmp_path}/data --parts=rows,synthesize,train", "gpu_check"
    )
    assert [row["result"] for row in rows if row["part"] == "rows"] == ["passed", "passed"]
    assert [row["part"] for row in rows if row["result"].endswith("%")] == ["synthesize", "train"]
    assert {row["setting"] for row in rows} == {"small"}
    seconds = {row["stage"]: float(row["seconds"]) for row in rows}
    stages = seconds["release"] + seconds["fit"] + seconds["sample"]
    assert seconds["files to images"] == pytest.approx(stages, rel=0.01, abs=1)


def test_the_utility_benchmark_keeps_its_runs(run, photos, resnet, monkeypatch):
    arguments = (
        f"benchmark_utility --train={photos} --test={photos} --methods=real,dp_merf --epsilons=10 "
        f"--per_class=10 --imbalance=2 --test_images=20 {_TINY_RUN}"
    )
    rows = run(arguments, "benchmark_utility")
    assert [row["method"] for row in rows] == ["real", "dp_merf"]
    assert all(0 <= float(row["worst class"]) <= float(row["accuracy"]) <= 1 for row in rows)
    monkeypatch.setattr(vpntk_jax, "release", None)
    assert run(arguments, "benchmark_utility") == rows


def test_a_release_is_timed_beside_its_backbones(run, stripes, write_folder, resnet, tmp_path):
    data = write_folder(tmp_path / "data", *(part[::19] for part in stripes))
    (row,) = run(f"benchmark_speed --data={data} --parts=release --repeats=1", "benchmark_speed")
    assert row["what"] == "release of 8 files"
    assert float(row["its seconds"]) > 0


def test_a_releases_memory_is_measured_on_links_that_it_removes(
    run, stripes, resnet, write_folder, tmp_path
):
    data = write_folder(tmp_path / "data", *(part[::19] for part in stripes))
    (row,) = run(f"benchmark_memory --data={data} --images=20", "benchmark_memory")
    assert 0.1 < float(row["peak GB"]) < 20  # So the unit is right.
    assert {path.stat().st_nlink for path in data.glob("*/*")} == {1}


@pytest.fixture
def celeba(stripes, tmp_path):
    """Flags for eight images of the train split and four of the test split."""
    folder = tmp_path / "celeba" / "img_align_celeba"
    folder.mkdir(parents=True)
    lines = ["image_id,Male,Black_Hair,Blond_Hair,Brown_Hair"]
    for number in [*range(1, 9), *range(200_001, 200_005)]:
        name, male = f"{number:06}.jpg", number % 2
        Image.fromarray(stripes[0][75 * male + number % 50]).save(folder / name)
        lines.append(f"{name},{male},1,0,0")
    (folder.parent / "list_attr_celeba.csv").write_text("\n".join(lines))
    return f"--celeba={folder.parent} --tasks=gender"


def test_separate_runs_share_the_joint_runs_budget(run, celeba, resnet, monkeypatch, tmp_path):
    names = [path.name for path in (tmp_path / "celeba" / "img_align_celeba").iterdir()]
    lines = [f"{name} {int(name[:6]) // 2}" for name in names]
    (tmp_path / "celeba" / "identity_CelebA.txt").write_text("\n".join(lines))
    claims, train = [], vpntk_jax.train

    def watched(*data, **options):
        model = train(*data, **options)
        claims.append(load_classifier(model).privacy)
        return model

    monkeypatch.setattr(vpntk_jax, "train", watched)
    options = f"--features={tmp_path}/kept --trials=1 {_SMALL_BACKBONE}"
    rows = run(f"celeba_attributes --celeba={tmp_path}/celeba {options}", "celeba_attributes")
    assert [row["model"] for row in rows] == ["no privacy", "one run", "a run for each attribute"]
    joint, *separate = claims
    assert [claim.rho for claim in separate] == pytest.approx([joint.rho / 4] * 4)
    assert {claim.unit for claim in claims} == {"person"}


@pytest.mark.parametrize("arguments", ["paper_methods --size=32", "paper_sizes --sizes=32"])
def test_a_comparison_on_celeba_runs_whole(run, celeba, resnet, arguments, tmp_path):
    table = arguments.split()[0]
    (row,) = run(f"{arguments} {celeba} --methods=dp_merf {_TINY_RUN}", table)
    assert row["method"] == "dp_merf" and 0 <= float(row["accuracy"]) <= 1
    assert (tmp_path / f"{table}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "rows", "fits"),
    [("paper_losses --size=32", 3, 3), ("paper_sweeps --size=32", 24, 19)],
)
def test_a_sweep_fits_each_choice_once(run, celeba, arguments, rows, fits, monkeypatch, tmp_path):
    """With stand-ins for the four stages, since every choice would compile a program."""
    stages = ("release", "fit", "sample", "evaluate")
    calls = {name: mock.create_autospec(getattr(vpntk_jax, name)) for name in stages}
    calls["evaluate"].return_value = {"accuracy": 0.5}
    for name, stand_in in calls.items():
        monkeypatch.setattr(vpntk_jax, name, stand_in)
    table = arguments.split()[0]
    assert len(run(f"{arguments} {celeba}", table)) == rows
    asked = [call.kwargs for call in calls["fit"].call_args_list]
    assert len({options["out"] for options in asked}) == len(asked) == fits
    assert set().union(*asked) <= {"out", "steps", "seed", "ntk", *Tuning.__annotations__}
    assert (tmp_path / f"{table}.png").read_bytes().startswith(b"\x89PNG")


def test_a_pretrained_generator_loads_from_its_folder(run, photos, tmp_path):
    losses = run(f"pretrain_generator --data={photos} --steps=4 --batch_size=4", "pretraining")
    assert float(losses[-1]["loss"]) < float(losses[1]["loss"])  # The discriminator's.
    assert load_generator(tmp_path).size == 32
