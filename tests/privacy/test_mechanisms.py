import chex
import jax
import numpy as np
import pytest

from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.clipping import Factors, as_factors, bounded, norms, total
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.privacy.sums import Query, clipped_sums, noised_sums

BUDGET = make_budget(epsilon=1)


def random_factors(rows, tokens=3):
    random = np.random.default_rng(0)
    return Factors(*(random.normal(size=(rows, tokens, n)).astype(np.float32) for n in (4, 5)))


def given(batch):
    return {"q": Factors(batch["left"], batch["right"])}


def sums_of(query, labels, factors, chunk=64, persons=None):
    rows = rows_of(labels, persons, **factors._asdict())
    return clipped_sums({"q": query}, rows.batches(chunk), given, rows.unit)["q"]


@pytest.mark.parametrize("function", [norms, jax.jit(norms)])
def test_norms_of_many_tokens_are_those_of_the_formed_gradient(function):
    factors = random_factors(7)
    formed = np.einsum("btu,btf->buf", *factors)
    chex.assert_trees_all_close(function(factors), np.linalg.norm(formed, axis=(1, 2)), rtol=1e-5)


def test_tokens_that_cancel_cannot_pass_the_clip():
    random = np.random.default_rng(0)
    for gap in np.geomspace(1e-16, 1e-2, 200):
        left, right = random.normal(size=(2, 1, 1, 6)) * 1e6
        factors = Factors(np.hstack([left, -left]), np.hstack([right, right * (1 + gap)]))
        assert np.linalg.norm(total(bounded(factors, 1.0, fill=True))) <= 1 + 1e-6


@pytest.mark.parametrize("fill", [False, True])
@pytest.mark.parametrize("value", [0, 1e-40, 1e-3, 3e38, np.nan, np.inf, -np.inf])
def test_one_row_moves_the_sums_by_at_most_the_clip(value, fill):
    query = Query(purpose=Purpose.EMBEDDING, share=1, shape=(4, 5), clip=0.7, fill=fill, classes=3)
    (left, right), labels = random_factors(200), np.arange(200) % 3
    left[0, 0], right[0, 1] = value, value
    whole = sums_of(query, labels, Factors(left, right))
    moved = np.linalg.norm(whole - sums_of(query, labels[1:], Factors(left[1:], right[1:])))
    assert moved == pytest.approx(0.7 if np.isfinite(value) else 0, abs=1e-8)


def test_rounding_does_not_build_up_over_many_regrouped_chunks():
    rows = np.tile(np.random.default_rng(0).random((2, 8), np.float32) + 1, (100_000, 1))
    query, labels = Query(purpose=Purpose.EMBEDDING, share=1, shape=(8,)), np.zeros(len(rows), int)
    whole, rest = (sums_of(query, labels[i:], as_factors(rows[i:])) for i in (0, 1))
    assert np.linalg.norm(whole - rest) == pytest.approx(1, abs=1e-7)


def test_sums_ignore_unlisted_rows_and_the_chunk_size():
    factors, labels = random_factors(90), np.arange(90) % 3 - 1
    kept = Factors(*(part[labels >= 0] for part in factors))
    for classes in (None, 3):
        query = Query(purpose=Purpose.EMBEDDING, share=1, shape=(4, 5), classes=classes)
        expected = sums_of(query, labels[labels >= 0], kept, chunk=7)
        chex.assert_trees_all_close(sums_of(query, labels, factors), expected, atol=1e-12)


@pytest.mark.parametrize("factor", [1.01, -50.0, np.nan])
def test_the_mechanism_refuses_a_unit_that_weighs_more_than_one(factor):
    rows = rows_of(np.zeros(4, int), list("abba"), **random_factors(4)._asdict())
    query = Query(purpose=Purpose.MEAN, share=1, shape=(4, 5))
    with pytest.raises(RuntimeError, match="more than 1"):
        clipped_sums({"q": query}, rows.scaled(np.full(4, factor)).batches(1), given, "person")


def test_the_noise_that_is_added_is_the_noise_that_is_reported():
    account = Account(BUDGET, SeededNoise(0))
    query = Query(purpose=Purpose.EMBEDDING, share=0.25, shape=(50_000,), clip=2, classes=2)
    factors = as_factors(np.eye(1, 50_000, dtype=np.float32).repeat(90, 0) * 9)
    rows = rows_of(np.ones(90, int), **factors._asdict())
    noised = noised_sums(account, {"q": query}, [rows], given)["q"]
    (spend,) = account.spends
    assert spend.sensitivity == pytest.approx(2.002, rel=1e-6)
    assert spend.noise_stddev == noised.noise_stddev == pytest.approx(2.002 * 2 * 3.730632)
    assert noised.value[0].std() == pytest.approx(spend.noise_stddev, rel=0.01)
    assert noised.value[1, 0] == pytest.approx(180, abs=4 * spend.noise_stddev)


@pytest.mark.parametrize("seed", range(5))
def test_one_person_moves_the_sums_by_at_most_the_clip(seed):
    random, query = (
        np.random.default_rng(seed),
        Query(purpose=Purpose.EMBEDDING, share=1, shape=(4, 5), clip=0.7, classes=3),
    )
    factors, labels = random_factors(60), random.integers(-1, 3, 60)
    persons = random.choice(list("abcd"), 60)
    for part in factors:  # Images that all agree are the worst case.
        part[persons == "a"] = 9 * part[0]
    if seed == 0:
        labels[persons == "a"] = 1
    others = persons != "a"
    fewer = Factors(*(part[others] for part in factors))
    whole = sums_of(query, labels, factors, 7, persons.tolist())
    moved = np.linalg.norm(
        whole - sums_of(query, labels[others], fewer, 7, persons[others].tolist())
    )
    assert (0.7 - 1e-6 if seed == 0 else 0.3) < moved <= 0.7


def test_a_budget_for_persons_needs_them():
    with pytest.raises(RuntimeError, match="does not fit"):
        clipped_sums({}, [rows_of(np.zeros(3, int))], given, "person")


def test_replacing_doubles_the_noise():
    budget = make_budget(epsilon=1, neighbours="replace_one")
    spend = Account(budget).gaussian("q", Purpose.TRAINING, share=1, clip=1, size=1).spend
    assert (spend.sensitivity, spend.noise_stddev) == pytest.approx((2.002, 2.002 * 3.730632))


def test_a_part_is_charged_to_the_whole_and_cannot_pass_either():
    whole = Account(BUDGET)
    first, second = whole.part("a", Purpose.LABELLER, 0.6), whole.part("b", Purpose.LABELLER, 0.6)
    first.gaussian("q", Purpose.TRAINING, share=1, clip=1, size=1)
    assert [(s.name, s.rho) for s in whole.spends] == [("a/q", pytest.approx(0.6 * BUDGET.rho))]
    for account, share in ((first, 0.1), (second, 0.9)):
        with pytest.raises(RuntimeError, match="is left"):
            account.gaussian("r", Purpose.TRAINING, share=share, clip=1, size=1)


def test_low_bits_of_the_sum_do_not_show_through():
    def noised(value):
        mechanism = Account(BUDGET, SeededNoise(0)).gaussian(
            "q", Purpose.TRAINING, share=1, clip=1, size=9
        )
        return mechanism(np.full(9, value))

    chex.assert_trees_all_equal(noised(0.0), noised(1e-13))


def test_nothing_can_be_spent_twice():
    account = Account(BUDGET)
    mechanism = account.gaussian("q", Purpose.TRAINING, share=0.6, clip=1, size=1, count=2)
    assert mechanism(np.zeros(1)) != mechanism(np.zeros(1))
    with pytest.raises(RuntimeError, match="paid for 2 times"):
        mechanism(np.zeros(1))
    with pytest.raises(RuntimeError, match="is left"):
        account.gaussian("r", Purpose.TRAINING, share=0.5, clip=1, size=1)


@pytest.mark.parametrize("seed", [0, jax.random.key(0), np.random.default_rng(0)])
def test_seeds_and_keys_are_refused_as_noise(seed):
    with pytest.raises(TypeError):
        Account(BUDGET, seed)


def test_seeded_noise_is_stamped():
    assert Account(BUDGET).report("given").private is True
    report = Account(BUDGET, SeededNoise(0)).report("given")
    assert report.private is False
    assert "NOT PRIVATE" in str(report)
