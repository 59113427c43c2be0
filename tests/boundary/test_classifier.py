import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from vpntk_jax.boundary.classifier.plan import CLASSIFIER
from vpntk_jax.boundary.classifier.training import Method, train_for_use, train_head
from vpntk_jax.boundary.holdout import SHARES, SIZE_SHARE
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.classifier.novelty import novelty
from vpntk_jax.classifier.operating_point import Target
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.privacy.accountant import Account, GaussianMechanism
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.rows import rows_of


def spent(job, features, labels, method, *more, epsilon=1, persons=None):
    rows = rows_of(labels, persons, features=features)
    account = Account(make_budget(epsilon=epsilon, unit=rows.unit), SeededNoise(0))
    result = job(rows, 3, account, method, *more)
    assert account.share_left == pytest.approx(0, abs=1e-12)
    return result


def trained(features, labels, remedies, epsilon=1, public=None):
    return spent(train_head, features, labels, Method(remedies, None, public), epsilon=epsilon)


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


@pytest.fixture
def moved(monkeypatch):
    """Runs two jobs, the second with the first one's noised outputs. For each look, it gives how
    far its sums moved at most, as a share of their declared sensitivity."""
    outputs, looks, add_noise = [], [], GaussianMechanism.__call__

    def spy(mechanism, total):
        if len(looks) == 1:
            outputs.append(add_noise(mechanism, total))
        looks[-1].append((mechanism.spend, total.copy()))
        return outputs[len(looks[-1]) - 1]

    def compare(*jobs):
        monkeypatch.setattr(GaussianMechanism, "__call__", spy)
        for job in jobs:
            looks.append([])
            job()
        found = {}
        for (spend, one), (same, other) in zip(*looks, strict=True):
            assert spend == same
            share = np.linalg.norm(one - other) / spend.sensitivity
            found[spend.name] = max(found.get(spend.name, 0), share)
        assert len(looks[0]) == sum(spend.count for spend in {spend for spend, _ in looks[0]})
        return found

    return compare


@pytest.mark.sensitivity
@pytest.mark.parametrize(
    ("value", "multi_label", "images", "pca"),
    [
        (-3.0, False, 1, None),
        (np.nan, False, 1, 4),
        (1e38, True, 1, None),
        (-3.0, True, 11, 4),
        (np.inf, False, 11, None),
    ],
)
def test_one_unit_stays_within_the_sensitivity_of_every_look(
    moved, value, multi_label, images, pca, monkeypatch
):
    monkeypatch.setattr("vpntk_jax.classifier.imbalance.are_too_rough", lambda _: True)
    features, labels = findings(400, 0)
    features += 2  # Far from the prior, so that the mean is taken twice.
    features[:images, ::2], labels[:images] = value, 1
    labels = labels if multi_label else labels.sum(axis=1) % 3
    persons = ["canary"] * images + [str(row // 3) for row in range(images, 400)]
    prior = Preprocessing(np.zeros(8), scale=np.linspace(0.5, 1, 8))
    method = Method(Remedies(pca=pca, reweight=True), prior, steps=3)

    def job(start):
        terms = {"epsilon": 100, "persons": persons[start:] if images > 1 else None}
        given = features[start:], labels[start:], method, Target(0.9, 0, "first")
        return lambda: spent(train_for_use, *given, **terms)

    found = moved(job(0), job(images))
    lines = {name.removesuffix("/again").rpartition("/")[2] for name in found}
    unused = {"findings", "images" if images == 1 else "", "scales" if pca else "second_moment"}
    assert lines == set(CLASSIFIER) - unused - {"recounts" if multi_label or pca else ""}
    assert "mean/again" in found
    assert 0.5 < max(found.values()) <= 1


@pytest.mark.sensitivity
def test_features_orthogonal_to_a_public_pca_add_no_rounding_error(moved):
    random, labels = np.random.default_rng(0), np.arange(3000) % 3
    axes = np.linalg.qr(random.normal(size=(8, 8)))[0]
    public, features = random.normal(size=(50, 4)) @ axes[:4], blobs(labels, 4, 1, 0) @ axes[4:]
    method = Method(Remedies(centre=False, pca=4), None, public, steps=3)
    jobs = (lambda i=i: spent(train_head, features[i:], labels[i:], method) for i in (0, 1))
    assert moved(*jobs)["gradients"] < 0.2  # The bias's part alone.


@pytest.mark.parametrize("reweight", [False, None, True])
def test_each_finding_is_learned_and_the_rare_one_is_found_by_default(reweight):
    features, labels = findings(2000, 1)
    head = trained(*findings(3000, 0), Remedies(reweight=reweight))
    found = head.probabilities(features)
    assert roc_auc_score(labels, found, average=None).min() > 0.88
    assert (head.decisions(found)[labels[:, 2] > 0, 2].mean() > 0.75) == (reweight is not False)


def test_calibration_cures_overconfidence():
    labels = np.arange(6000) % 3
    features, test = (blobs(labels, 8, 1.3, seed) for seed in range(2))
    plain, (repaired, _) = (
        spent(job, features, labels, Method()) for job in (train_head, train_for_use)
    )
    gaps = [
        head.probabilities(test).max(axis=1).mean() - accuracy(head, test, labels)
        for head in (plain, repaired)
    ]
    assert abs(gaps[1]) < 0.03
    assert abs(gaps[1]) < abs(gaps[0])


@pytest.mark.parametrize("multi_label", [False, True])
def test_new_examples_meet_the_sensitivity_that_was_asked_for(multi_label):
    labels = np.arange(9000) % 3
    (features, labels), (test, truth) = (
        findings(9000, seed) if multi_label else (blobs(labels, 8, 0.6, seed), labels)
        for seed in range(2)
    )
    head, point = spent(train_for_use, features, labels, Method(), Target(0.97, 1, "second"))
    said = head.decisions(head.probabilities(test))[:, 1]
    positive = truth[:, 1] > 0 if multi_label else truth == 1
    assert said[positive].mean() == pytest.approx(0.97, abs=0.02)
    assert point.sensitivity[1] < said[positive].mean() < point.sensitivity[2]
    assert 1 - said[~positive].mean() == pytest.approx(point.specificity[0], abs=0.03)


def test_examples_from_elsewhere_are_marked_and_usual_ones_are_not():
    labels = np.arange(3000) % 3
    features, test = (blobs(labels, 24, 0.4, seed) + 2 for seed in range(2))
    prepare = spent(train_for_use, features, labels, Method())[0].preprocessing
    assert np.mean(novelty(prepare, test) > 1) < 0.02
    assert np.mean(novelty(prepare, test + np.resize([1, -1], 24)) > 1) > 0.95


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


def test_a_class_of_one_in_twenty_is_not_ignored_by_default():
    labels, small = np.repeat([0, 1, 2], [4000, 4000, 200]), np.full(1000, 2)
    features, test = blobs(labels, 8, 0.6, 0), blobs(small, 8, 0.6, 1)
    plain, usual = (trained(features, labels, Remedies(reweight=on)) for on in (False, None))
    assert usual.balanced
    assert accuracy(usual, test, small) > max(0.65, accuracy(plain, test, small) + 0.2)
    assert accuracy(usual, features[:8000], labels[:8000]) > 0.65


@pytest.mark.parametrize(("sizes", "again"), [([3000, 150], True), ([9000, 900], False)])
def test_weights_that_rest_on_a_small_count_get_a_finer_one(sizes, again):
    labels = np.repeat([0, 1], sizes)
    rows, errors = rows_of(labels, features=blobs(labels, 2, 0.6, 0)), []
    for seed in range(8):
        account = Account(make_budget(epsilon=1), SeededNoise(seed))
        errors.append(train_head(rows, 2, account, Method(steps=1)).counts - sizes)
        assert ("recounts" in [spend.name for spend in account.spends]) == again
    assert np.std(errors) == pytest.approx(9 if again else 26, rel=0.4)


@pytest.mark.parametrize("pca", [None, 2])
def test_every_look_together_fits_beside_the_largest_holdout(pca):
    labels = np.repeat([0, 1], [60, 10])
    account = Account(make_budget(epsilon=1), SeededNoise(0))
    account.part("holdout", Purpose.HOLDOUT, SHARES[-1] + SIZE_SHARE)
    method = Method(Remedies(pca=pca, reweight=True), Preprocessing(np.zeros(8), scale=np.ones(8)))
    rows = rows_of(labels, features=2 + blobs(labels, 8, 0.1, 0))
    head, _ = train_for_use(rows, 2, account, method, Target(0.9, 1, "rare"))
    assert np.isfinite(head.weights).all() and account.share_left == pytest.approx(0, abs=1e-12)


def test_a_small_set_does_not_ignore_a_class_of_three_in_ten():
    def examples(seed):
        labels = (np.arange(500) % 10 < 3).astype(int)
        return blobs(labels, 2000, 0.03, seed) + 0.1, labels

    features, labels = examples(0)
    account = Account(make_budget(epsilon=1), SeededNoise(0))
    head = train_head(rows_of(labels, features=features), 2, account, Method())
    features, labels = examples(1)
    assert head.balanced
    assert min(accuracy(head, features[labels == c], c) for c in (0, 1)) > 0.6


@pytest.mark.parametrize(("epsilon", "heeded"), [(0.1, False), (10, True)])
def test_spreads_count_only_where_the_noise_allows(epsilon, heeded):
    labels, spreads = np.arange(600) % 3, np.arange(40) % 2 > 0
    prior = Preprocessing(np.zeros(40), scale=np.ones(40), spreads=spreads)
    features = blobs(labels, 40, 0.1, 0)
    head = spent(train_head, features, labels, Method(prior=prior), epsilon=epsilon)
    changes = head.probabilities(np.where(spreads, -features, features)) - head.probabilities(
        features
    )
    assert (np.abs(changes).max() > 1e-6) == heeded
    assert head.preprocessing.spreads is None


def test_a_tiny_set_and_an_empty_class_give_finite_weights():
    labels = np.array([0, 1])
    head = trained(blobs(labels, 8, 0.1, 0), labels, Remedies(pca=2, reweight=True), epsilon=0.01)
    assert np.isfinite(head.probabilities(np.eye(8))).all()
