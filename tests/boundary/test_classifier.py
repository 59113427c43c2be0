import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.boundary.test_release import distances
from vpntk_jax.boundary.classifier import train_head
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.privacy.accountant import Account, GaussianMechanism
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of


def trained(features, labels, remedies, epsilon=1, public=None, persons=None, **options):
    rows = rows_of(labels, persons, features=features)
    account = Account(make_budget(epsilon=epsilon, unit=rows.unit), SeededNoise(0))
    head = train_head(rows, 3, account, remedies, public, **options)
    assert account.share_left == pytest.approx(0, abs=1e-12)
    return head


def accuracy(head, features, labels):
    return np.mean(head.probabilities(features).argmax(axis=1) == labels)


def blobs(labels, width, spread, seed):
    return np.eye(width)[labels] + spread * np.random.default_rng(seed).normal(
        size=(len(labels), width)
    )


def findings(count, seed):
    """Three labels that overlap, the last one rare."""
    random = np.random.default_rng(seed)
    labels = (random.random((count, 3)) < [0.5, 0.3, 0.05]).astype(np.int32)
    return np.pad(labels, [(0, 0), (0, 5)]) + 0.4 * random.normal(size=(count, 8)), labels


@pytest.mark.sensitivity
@pytest.mark.parametrize(
    ("value", "multi_label", "images"),
    [(-3.0, False, 1), (np.nan, False, 1), (1e38, True, 1), (-3.0, True, 11), (np.inf, False, 11)],
)
def test_one_unit_stays_within_the_sensitivity_of_every_look(
    monkeypatch, value, multi_label, images
):
    features, labels = findings(400, 0)
    features[:images, ::2], labels[:images] = value, 1
    labels = labels if multi_label else labels.sum(axis=1) % 3
    persons = ["canary"] * images + [str(row // 3) for row in range(images, 400)]
    outputs, looks, add_noise = [], [], GaussianMechanism.__call__

    def spy(mechanism, total):  # The second run gets the first one's noised outputs.
        seen = looks[-1]
        if len(looks) == 1:
            outputs.append(add_noise(mechanism, total))
        seen[len(seen)] = (mechanism.spend, total.copy())
        return outputs[len(seen) - 1]

    monkeypatch.setattr(GaussianMechanism, "__call__", spy)
    for start in (0, images):
        looks.append({})
        own = persons[start:] if images > 1 else None
        trained(
            features[start:],
            labels[start:],
            Remedies(pca=4, reweight=True),
            100,  # So that a calibration is worth its share.
            persons=own,
            calibrate=True,
        )
    spends = {spend for spend, _ in looks[0].values()}
    names = {"counts", "mean", "second_moment", "gradients", "calibration"}
    assert {spend.name for spend in spends} == names | ({"images"} if images > 1 else set())
    assert len(looks[0]) == sum(spend.count for spend in spends)
    assert 0.5 < max(distances(*looks).values()) <= 1


@pytest.mark.parametrize("reweight", [False, True])
def test_each_finding_is_learned_and_reweighting_finds_the_rare_one(reweight):
    features, labels = findings(2000, 1)
    found = trained(*findings(3000, 0), Remedies(reweight=reweight)).probabilities(features)
    assert roc_auc_score(labels, found, average=None).min() > 0.9
    assert (np.mean(found[labels[:, 2] > 0, 2] > 0.5) > 0.75) == reweight


def test_calibration_cures_overconfidence_and_changes_no_decision():
    labels = np.arange(6000) % 2
    features, test = (blobs(labels, 8, 1.3, seed) for seed in range(2))
    plain, repaired = (trained(features, labels, Remedies(), calibrate=on) for on in (False, True))
    gaps = [
        head.probabilities(test).max(axis=1).mean() - accuracy(head, test, labels)
        for head in (plain, repaired)
    ]
    assert abs(gaps[1]) < 0.03 < 0.06 < gaps[0]
    assert accuracy(repaired, test, labels) == pytest.approx(
        accuracy(plain, test, labels), abs=0.01
    )


def test_centring_cures_an_offset():
    labels = np.arange(3000) % 3
    features = blobs(labels, 16, 0.1, 0) + 4
    plain, centred = (trained(features, labels, Remedies(centre=on)) for on in (False, True))
    certainty = [head.probabilities(features).max(axis=1).mean() for head in (plain, centred)]
    assert accuracy(centred, features, labels) > 0.99
    assert certainty[1] > certainty[0] + 0.1


def test_public_pca_cures_random_shifts():
    labels = np.arange(3000) % 3
    features, test, public = (blobs(labels, 800, 0.15, seed) for seed in range(3))
    plain = trained(features[:150], labels[:150], Remedies())
    projected = trained(features[:150], labels[:150], Remedies(pca=2), public=public)
    assert accuracy(projected, test, labels) > max(0.95, accuracy(plain, test, labels) + 0.1)


def test_reweighting_rescues_a_small_class():
    labels, small = np.repeat([0, 1, 2], [4000, 4000, 200]), np.full(1000, 2)
    features, test = blobs(labels, 8, 0.6, 0), blobs(small, 8, 0.6, 1)
    plain, weighted = (trained(features, labels, Remedies(reweight=on)) for on in (False, True))
    assert accuracy(weighted, test, small) > accuracy(plain, test, small) + 0.2


def test_a_tiny_set_and_an_empty_class_give_finite_weights():
    labels = np.array([0, 1])
    head = trained(blobs(labels, 8, 0.1, 0), labels, Remedies(pca=2, reweight=True), epsilon=0.01)
    assert np.isfinite(head.probabilities(np.eye(8))).all()
