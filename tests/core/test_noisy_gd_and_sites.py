import chex
import jax
import numpy as np
import optax
import pytest
from flax import nnx

import vpntk_jax
from vpntk_jax import Accountant, Dataset, InputError
from vpntk_jax.classifier import maps
from vpntk_jax.cli.main import main
from vpntk_jax.core.classifier import ClassifierConfig, combine_classifiers, noisy_gd
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.files.classifier import Classifier

CLASSES = ["ant", "bee", "cat"]


class Edges(nnx.Module):
    input_size = 16

    def __init__(self):
        self.first, self.second = (nnx.Conv(n, 8, (3, 3), 2, rngs=nnx.Rngs(n)) for n in (3, 8))

    def __call__(self, images):
        shallow = jax.nn.relu(self.first(images))
        return shallow, jax.nn.relu(self.second(shallow))


@pytest.fixture(scope="module")
def own(stripes):
    data = Dataset(*stripes, classes=["across", "down"])
    return noisy_gd(data, Accountant(epsilon=5), backbone=Edges(), optimiser=optax.sgd(1.0))


def test_a_users_backbone_and_optimiser_learn_and_the_model_reads_back(own, stripes, tmp_path):
    found = own.probabilities(stripes[0])
    chex.assert_shape(found, (150, 2))
    assert np.mean(np.array(own.classes)[found.argmax(axis=1)] == stripes[1]) > 0.8
    path = own.save(tmp_path)
    again = Classifier.load(tmp_path, backbone=Edges())
    chex.assert_trees_all_equal(again.probabilities(stripes[0]), found)
    assert again.save(path) == path
    with pytest.raises(InputError, match="Flax module"):
        Classifier.load(path).probabilities(stripes[0])


def test_the_shares_of_a_map_add_up_to_the_logit(own, stripes):
    images = to_signed(stripes[0][::10])
    features, shares = maps.features_and_shares(own.extractor.backbone, own.head, images)
    logits = own.head.logits(np.asarray(features)) - 0.1 * own.head.weights[:, -1]
    said = own.probabilities(stripes[0][::10]).argmax(axis=1)
    expected = logits[np.arange(15), said] - logits.mean(axis=1)
    np.testing.assert_allclose(shares.sum(axis=(1, 2)), expected, atol=0.01)


def test_a_backbone_that_mixes_images_is_refused_and_nothing_is_spent(stripes):
    class Mixing(Edges):
        def __call__(self, images):
            return super().__call__(images - images.mean(axis=0))

    accountant = Accountant(epsilon=1)
    with pytest.raises(InputError, match="row check failed"):
        noisy_gd(Dataset(*stripes, classes=["across", "down"]), accountant, backbone=Mixing())
    assert not accountant.spent


def test_an_accountant_pays_for_one_classifier(clusters, own, tmp_path):
    data, accountant = Dataset(*clusters, classes=CLASSES), Accountant(epsilon=1)
    model = noisy_gd(data, accountant, ClassifierConfig(steps=7), optimiser=optax.adam(0.1))
    assert [s.count for s in model.privacy.mechanisms if s.name == "gradients"] == [7]
    with pytest.raises(InputError, match="is spent"):
        noisy_gd(data, accountant)
    with pytest.raises(InputError, match="another classifier"):
        model.save(own.save(tmp_path))


def drawn(seed, count, classes=CLASSES):
    labels = np.resize([CLASSES.index(name.lower()) for name in classes], count)
    noise = np.random.default_rng(seed).normal(size=(count, 200))
    return 1 + 3 * np.eye(200)[labels] + noise, np.resize(classes, count)


def site(seed, epsilon=1, classes=CLASSES, count=300):
    data = Dataset(*drawn(seed, count, classes), classes=classes)
    return noisy_gd(data, Accountant(epsilon=epsilon))


def accuracy(model):
    features, labels = drawn(99, 1500)
    return np.mean(np.array(model.classes)[model.decisions(features).argmax(axis=1)] == labels)


@pytest.fixture(scope="module")
def sites():
    return [site(seed) for seed in range(4)]


def test_four_sites_beat_the_best_one_and_claim_what_the_user_states(sites):
    apart, overlapping = (combine_classifiers(sites, disjoint=on) for on in (True, False))
    assert accuracy(apart) > max(map(accuracy, sites)) + 0.05
    assert apart.privacy.epsilon == 1
    assert overlapping.privacy.rho == pytest.approx(4 * apart.privacy.rho)
    quarterly = combine_classifiers([combine_classifiers(sites[:3]), sites[3]])
    assert accuracy(quarterly) == pytest.approx(accuracy(apart), abs=0.02)


def test_a_noisy_site_does_no_harm_and_one_that_lacks_a_class_helps(sites):
    alone = accuracy(sites[0])
    assert accuracy(combine_classifiers([sites[0], site(5, epsilon=0.05)])) > alone - 0.02
    partial = [site(6, 4, ["Cat", "ant"]), site(7, 4, ["bee", "cat"])]
    combined = combine_classifiers([sites[0], *partial])
    assert combined.classes == tuple(CLASSES)
    assert accuracy(combined) > alone + 0.1


def test_what_cannot_be_combined_is_named(sites, own):
    for models, cause in [
        (sites[:1], "at least two"),
        ([sites[0], sites[0]], "same spend"),
        ([sites[0], own], "differ in their backbone"),
    ]:
        with pytest.raises(InputError, match=cause):
            combine_classifiers(models)


def test_the_command_writes_a_run_that_predict_takes(sites, tmp_path):
    folders = [str(model.save(tmp_path / str(i)).parent) for i, model in enumerate(sites)]
    flags = ["combine", f"--model={','.join(folders)}", f"--out={tmp_path / 'all'}", "--disjoint"]
    assert main(flags) == 0
    features, labels = drawn(99, 1500)
    found = vpntk_jax.predict(tmp_path / "all", (features, None))
    assert np.mean([row.label for row in found] == labels) == accuracy(combine_classifiers(sites))
    assert np.mean([row.unfamiliar for row in found]) < 0.02
    assert (tmp_path / "all" / "report.html").is_file()
    assert main(flags) != 0
