"""An exact discrete Gaussian from a cryptographic generator.

No probability here is a float: every decision compares uniform integers, so the output has
exactly the stated distribution and no error has to be charged to δ. The method is Karney's
(arXiv 1303.6257), with the exp(−γ) coin of Canonne, Kamath and Steinke (arXiv 2004.00010),
applied to whole arrays.
"""

import secrets
from collections.abc import Callable

import numpy as np
import randomgen

_BLOCK = 1 << 17  # Proposals at a time; about the size that stays in cache.
_PROPOSALS_PER_VALUE = 2.1  # 49 % are accepted.

# Tosses a fresh coin for each of the given rows.
_Coin = Callable[[np.ndarray], np.ndarray]


class NoiseSource:
    """ChaCha20, keyed by the operating system. It takes no seed and no JAX key."""

    private = True

    def __init__(self) -> None:
        self._random = _chacha(secrets.randbits(256))

    def discrete_gaussian(self, scale: int, count: int) -> np.ndarray:
        """`count` independent integers, each with P(x) ∝ exp(−x² / (2 scale²))."""
        values, filled = np.empty(count, np.int64), 0
        while filled < count:
            proposals = min(_BLOCK, int((count - filled) * _PROPOSALS_PER_VALUE) + 64)
            accepted = self._propose(scale, proposals)[: count - filled]
            values[filled : filled + len(accepted)] = accepted
            filled += len(accepted)
        return values

    def _propose(self, scale: int, count: int) -> np.ndarray:
        """Writes |x| / scale as k + f, and keeps it with probability ∝ exp(−(k + f)² / 2).

        That exponent splits into k/2, k(k − 1)/2, k f and f²/2, one for each stage below.
        """
        whole, running = np.zeros(count, np.int64), np.arange(count)
        while running.size:
            running = running[self._exp_coin(lambda rows: self._one_in(2, rows), running)]
            whole[running] += 1
        whole = whole[
            self._all_heads(lambda rows: np.ones(len(rows), bool), whole * (whole - 1) // 2)
        ]
        part = self._random.integers(scale, size=len(whole))

        def fraction(rows: np.ndarray) -> np.ndarray:
            return self._random.integers(scale, size=len(rows)) < part[rows]

        def half_square(rows: np.ndarray) -> np.ndarray:
            return self._one_in(2, rows) & fraction(rows) & fraction(rows)

        kept = np.flatnonzero(self._all_heads(fraction, whole))
        kept = kept[self._exp_coin(half_square, kept)]
        magnitude, negative = whole[kept] * scale + part[kept], self._one_in(2, kept)
        # Zero has one sign, or it would come twice as often as it should.
        return np.where(negative, -magnitude, magnitude)[~(negative & (magnitude == 0))]

    def _all_heads(self, coin: _Coin, tosses: np.ndarray) -> np.ndarray:
        """True with probability exp(−γ × tosses), where γ is `coin`'s chance of heads."""
        result, running, done = np.ones(len(tosses), bool), np.flatnonzero(tosses), 0
        while running.size:
            heads = self._exp_coin(coin, running)
            result[running] = heads
            done += 1
            running = running[heads & (tosses[running] > done)]
        return result

    def _exp_coin(self, coin: _Coin, rows: np.ndarray) -> np.ndarray:
        """True with probability exp(−γ), where γ is `coin`'s chance of heads.

        A run of coins γ/1, γ/2, γ/3, ... has an even number of heads with that probability.
        """
        result, running, heads = np.ones(len(rows), bool), np.flatnonzero(coin(rows)), 1
        while running.size:
            result[running] = heads % 2 == 0
            heads += 1
            running = running[self._one_in(heads, running)]
            running = running[coin(rows[running])]
        return result

    def _one_in(self, sides: int, rows: np.ndarray) -> np.ndarray:
        if sides == 2:  # One bit of the stream, where an integer takes 32.
            return self._random.integers(2, size=len(rows), dtype=bool)
        return self._random.integers(sides, size=len(rows)) == 0


class SeededNoise(NoiseSource):
    """Repeatable noise for tests and simulations. Whatever it makes is stamped as not private."""

    private = False

    def __init__(self, seed: int):
        self._random = _chacha(seed)


def _chacha(key: int) -> np.random.Generator:
    return np.random.Generator(randomgen.ChaCha(key=key, rounds=20))  # type: ignore[arg-type]
