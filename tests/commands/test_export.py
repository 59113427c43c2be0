import json

import chex
import numpy as np
import pytest

import vpntk_jax
from tests.models.backbones.families import write_model
from vpntk_jax.cli.main import main
from vpntk_jax.errors import InputError
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.models.backbones.loading import load_backbone

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("jax2onnx")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bottleneck_resnet", {"pca": 4}),
        ("gated_dinov2", {"multi_label": True}),
        ("convnext", {"sensitivity": 0.9, "positive": "1"}),
    ],
)
def test_onnxruntime_gives_the_classifiers_answers(name, options, tmp_path):
    folder, out = write_model(tmp_path / "backbone", name), tmp_path / "model" / "model.onnx"
    random, side = np.random.default_rng(0), load_backbone(folder)[1].input_size
    labels = random.integers(2, size=(90, 2) if "multi_label" in options else 90)
    pixels = random.integers(128, size=(90, side, side, 3), dtype=np.uint8)
    pixels[labels.reshape(90, -1)[:, 0] == 1] += 100
    terms = {"epsilon": 10, "classes": ["0", "1"], "ledger": "none", "backbone": str(folder)}
    model = vpntk_jax.train((pixels, labels), out=out.parent, **terms, **options)
    assert main(["export", f"--model={model.parent}", f"--out={out}"]) == 0

    session, classifier = onnxruntime.InferenceSession(out), load_classifier(model)
    expected = classifier.probabilities(pixels), classifier.novelty(pixels)
    assert np.ptp(expected[0][:, 0]) > 0.1
    for count in (1, 90):
        names = ["probabilities", "novelty", "decisions"]
        *found, said = session.run(names, {"pixels": pixels[:count]})
        chex.assert_trees_all_close(found, [x[:count] for x in expected], atol=1e-3)
        np.testing.assert_array_equal(said, classifier.head.decisions(found[0]))
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == list(classifier.classes)
    assert metadata["guarantee"].startswith("epsilon = 10, delta = 1e-05")
    assert str(tmp_path).encode() not in out.read_bytes()

    out.write_text("another program's model")
    with pytest.raises(InputError, match="will not be replaced"):
        vpntk_jax.export(model, out=out)


def test_a_model_without_a_backbone_is_refused(clusters, tmp_path):
    model = vpntk_jax.train(
        clusters, out=tmp_path, epsilon=1, classes=["ant", "bee", "cat"], ledger="none"
    )
    with pytest.raises(InputError, match="vpntk features"):
        vpntk_jax.export(model, out=tmp_path / "model.onnx")
