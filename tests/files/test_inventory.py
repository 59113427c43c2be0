import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.claims import privacy_of, write_run
from vpntk_jax import InputError
from vpntk_jax.disk import storage
from vpntk_jax.files import inventory, runs

SAMPLE = "images/a/synthetic_000000.png"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("inventory"))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_a_run_is_all_ours_and_a_file_browser_stops_nothing(run):
    files = sorted(p.relative_to(run).as_posix() for p in run.rglob("*") if p.is_file())
    for name in (litter := [".DS_Store", "images/a/Thumbs.db"]):
        (run / name).write_bytes(b"\0")
    assert inventory.take(run) == (files, [], [], litter, [])


@pytest.mark.parametrize(("epsilon", "kind"), [(1, "ours"), (2, "foreign")])
def test_an_export_belongs_only_beside_a_classifier_with_its_claim(tmp_path, epsilon, kind):
    onnx = pytest.importorskip("onnx")
    header = {"privacy": privacy_of().to_json()}
    storage.save(tmp_path / "classifier.safetensors", "classifier", header, {})
    model = onnx.ModelProto(ir_version=10, producer_name="vpntk-jax")
    claim = json.dumps(privacy_of(epsilon=epsilon).to_json())
    onnx.helper.set_model_props(model, {"privacy": claim, "input_size": "32"})
    onnx.save(model, tmp_path / "model.onnx")
    assert "model.onnx" in getattr(inventory.take(tmp_path), kind)


def text(path):
    path.write_text("file,label,p_value\nRoe.png,a,0.1\n")


def film(path):
    Image.new("L", (8, 8)).save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((name, text) for name in ("labels.csv", "README.md", "report.html", "holdout.json")),
        *((name, text) for name in ("images/metadata.csv", "m.onnx", "prompts.safetensors")),
        *((name, text) for name in (".hidden", "SHA256SUMS", "checkpoint.safetensors")),
        *((name, film) for name in ("grid.png", SAMPLE, "images/a/Roe.png")),
        ("features.npz", lambda path: np.savez(path, features=[1], labels=[1], origin="{}")),
        ("images/Roe_Jane", lambda path: path.mkdir()),
        ("images/a/synthetic_9.png", lambda path: shutil.copy(path.parents[2] / SAMPLE, path)),
        ("images/c", lambda path: path.symlink_to("a")),
        ("classifier.safetensors", lambda path: path.symlink_to("release.safetensors")),
    ],
)
def test_a_foreign_file_stops_every_writer_and_is_left_alone(run, name, write):
    write(run / name)
    assert name in inventory.take(run).foreign
    with pytest.raises(InputError, match="not written by this run"), runs.locked(run):
        pass
    assert (run / name).exists()


def test_samples_without_their_claim_are_no_start_for_a_new_spend(run):
    for name in ("privacy.json", "release.safetensors"):
        (run / name).unlink()
    with pytest.raises(InputError, match="images"):
        runs.claim_run(run)


def test_a_kills_drafts_are_removed_unless_they_were_paid_for(run):
    (run / ".partial.images/a").mkdir(parents=True)
    for name in (".partial..partial.labels.csv", ".partial.holdout.json"):
        (run / name).touch()
    with runs.locked(run):
        assert inventory.take(run).drafts == [".partial.holdout.json"]


def test_sensitive_paths_and_other_runs_are_kept_apart(run, tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(run)
    monkeypatch.chdir(run)
    runs.claim_run(".", data, "none", "tfds:mnist", None, ([1], [2]))
    for out, sensitive in [
        (tmp_path / "new", tmp_path / "new/ledger"),
        (run, tmp_path / "link/ledger.json"),
        (data / "new", data),
        (run / "inner", None),
        (tmp_path / "link/inner", None),
    ]:
        with pytest.raises(InputError, match="choose another"):
            runs.claim_run(out, sensitive)
