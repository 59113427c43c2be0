"""Worst-case examples, planted in each kind of mechanism that the two jobs use.

A canary is far longer than any clip, and flips its sign from one noised output to the next, so
that noise which is used twice cancels out of the attacker's score.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vpntk_jax.boundary import holdout
from vpntk_jax.boundary.classifier import noisy_gd, preprocessing, training
from vpntk_jax.classifier.descent import CLIP, Loss, gradient_factors
from vpntk_jax.classifier.head import Head, Remedies
from vpntk_jax.classifier.operating_point import Target
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram, SteppedProgram
from vpntk_jax.privacy.rows import Columns, Rows, rows_of
from vpntk_jax.privacy.sums import Grouped, Query, noised_sums, reserve_sums

_LENGTH = 1000.0
_CLASSES, _WIDTH, _TOKENS = 2, 3, 4
_OTHERS = 3
_IMAGES_OF_A_PERSON, _BUNDLE = 5, 2


class Attack(NamedTuple):
    job: Callable[[Rows, Account], Any]  # Spends the whole budget, and returns the answers.
    multi_label: bool = False


def neighbouring_worlds(unit: str, neighbours: str, multi_label: bool) -> tuple[Rows, Rows]:
    """Without the canary, or with its opposite in its place; and with it."""
    others = np.random.default_rng(0).normal(size=(_OTHERS, _WIDTH))

    def world(sign: int) -> Rows:
        copies = abs(sign) * (_IMAGES_OF_A_PERSON if unit == "person" else 1)
        rows = np.vstack([others, np.tile(sign * _LENGTH * np.eye(_WIDTH)[0], (copies, 1))])
        labels = np.array([1] * _OTHERS + [0] * copies)
        if multi_label:  # The canary has every finding, and the others none.
            labels = np.tile(1 - labels[:, None], _CLASSES)
        persons = [*map(str, range(_OTHERS)), *["canary"] * copies]
        return rows_of(labels, persons if unit == "person" else None, features=rows)

    return world(-1 if neighbours == "replace_one" else 0), world(1)


def _twice(world: Rows, account: Account, contribute: Any, **terms: Any) -> list[np.ndarray]:
    query = Query(purpose=Purpose.EMBEDDING, share=1, count=2, **terms)
    answer = reserve_sums(account, {"sums": query})
    mirrored = world.with_columns(features=-world.columns["features"])
    return [answer([rows], contribute)["sums"].value for rows in (world, mirrored)]


def _class_sums(world: Rows, account: Account, *, fill: bool = False) -> Any:
    """To be filled, the canary is far shorter than the clip."""

    def contribute(columns: Columns) -> dict[str, Factors]:
        return {"sums": as_factors(columns["features"] / (_LENGTH**2 if fill else 1))}

    return _twice(world, account, contribute, shape=(_WIDTH,), classes=_CLASSES, fill=fill)


def _outer_products(world: Rows, account: Account) -> Any:
    """As in the NTK embedding. The tokens agree, which defeats a clip that takes each alone."""

    def contribute(columns: Columns) -> dict[str, Factors]:
        tokens = columns["features"][:, None].repeat(_TOKENS, axis=1)
        return {"sums": Factors(np.ones_like(tokens[..., :1]), tokens)}

    return _twice(world, account, contribute, shape=(1, _WIDTH), classes=_CLASSES, fill=True)


def _squares(columns: Columns) -> dict[str, Factors]:
    """A square has no opposite, so the sign picks another axis."""
    rows = (columns["features"][:, None, :1] * np.array([1, -1])).clip(min=0)
    return {"sums": Factors(rows, rows)}


def _second_moments(world: Rows, account: Account) -> Any:
    """As in a PCA."""
    return _twice(world, account, _squares, shape=(2, 2))


def _by_cluster(columns: Columns) -> dict[str, Grouped]:
    """As in noised k-means, where a row chooses its group."""
    features = columns["features"]
    return {"sums": Grouped(as_factors(features), (abs(features[:, 0]) > _LENGTH / 2).astype(int))}


def _in_stages(function: Callable, shape: tuple[int, ...], world: Rows, account: Account) -> Any:
    """As in the structure: a compiled program, and a part of the budget for each stage."""
    query = Query(purpose=Purpose.STRUCTURE, share=1, shape=shape, classes=_CLASSES)
    program, answers = RowProgram(function), []
    for sign in (1, -1):
        part = account.part(f"stage{sign}", Purpose.STRUCTURE, 0.5)
        rows = world.with_columns(features=sign * world.columns["features"])
        batches = rows.batches(noisy_gd.batch_size(rows.columns["features"]))
        answers.append(noised_sums(part, {"sums": query}, batches, program))
    return answers


def _gradients(world: Rows, account: Account) -> Any:
    """Two steps of NoisyGD. A person's images fill several bundles."""
    start = np.zeros((_CLASSES, _WIDTH), np.float32)
    loss = Loss(np.zeros(_CLASSES), np.ones(_CLASSES) if world.labels.ndim == 2 else None)
    program = SteppedProgram(gradient_factors, None, loss, shape=start.shape).at(start)
    query = Query(purpose=Purpose.TRAINING, share=1, shape=start.shape, clip=CLIP, count=2)
    answer = reserve_sums(account, {"gradients": query})
    steps = [world.with_columns(features=sign * world.columns["features"]) for sign in (1, -1)]
    if world.unit == "person":
        steps = [noisy_gd.bundled(rows, _BUNDLE) for rows in steps]
    return [answer(noisy_gd.step_batches(rows), program)["gradients"].value for rows in steps]


def _held_out_scores(world: Rows, account: Account) -> Any:
    said = np.eye(_CLASSES)[(world.columns["features"][:, 0] < 0).astype(int)]
    rows = world.with_columns(probabilities=said, decisions=said > 0, groups=world.labels)
    queries = holdout.holdout_queries(1, _CLASSES, multi_label=False, groups=_CLASSES)
    return noised_sums(account, queries, [rows], holdout.contributions)


def _threshold(world: Rows, account: Account) -> Any:
    """The canary has the lowest score, which moves every count of the cumulative histogram."""
    weights = np.zeros((_CLASSES, _WIDTH + 1), np.float32)
    weights[0, 0] = -_LENGTH
    head = Head(Preprocessing(np.zeros(_WIDTH)), weights, np.ones(_CLASSES))
    return training.noised_histogram(account, world, head, positive=0, share=1)


def _held_out_size(world: Rows, account: Account) -> Any:
    """The canary's opposite has no listed class, and so is not counted."""
    return holdout.noised_size(account, world.scaled(world.columns["features"][:, 0] > -_LENGTH), 1)


def _scales(world: Rows, account: Account) -> Any:
    """The descriptors' own. A canary along one axis moves its scale as far as any row can."""
    rows = world.with_columns(features=np.asarray(_squares(world.columns)["sums"].left[:, 0]))
    return preprocessing.noised_sizes(account, rows, Preprocessing(np.zeros(2)), share=1)


def _whole_classifier(world: Rows, account: Account) -> Any:
    """Every look of `train` in turn. One canary cannot be the worst case of all, so the bound is
    looser; but any value that went past the noise would show."""
    method = training.Method(Remedies(reweight=True), steps=2)
    head, point = training.train_for_use(world, _CLASSES, account, method, Target(0.9, 0, "0"))
    return head, point and vars(point)


ATTACKS = {
    "clipped sums": Attack(_class_sums),
    "filled sums": Attack(functools.partial(_class_sums, fill=True)),
    "multi-label sums": Attack(_class_sums, multi_label=True),
    "outer products": Attack(_outer_products),
    "second moments": Attack(_second_moments),
    "cluster sums": Attack(functools.partial(_in_stages, _by_cluster, (_WIDTH,))),
    "class covariances": Attack(functools.partial(_in_stages, _squares, (2, 2))),
    "clipped gradients": Attack(_gradients),
    "multi-label gradients": Attack(_gradients, multi_label=True),
    "held-out scores": Attack(_held_out_scores),
    "held-out size": Attack(_held_out_size),
    "scales": Attack(_scales),
    "threshold": Attack(_threshold),
    "whole classifier": Attack(_whole_classifier),
}
