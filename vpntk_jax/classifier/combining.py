"""One head from several sites' heads. It reads no data, and so costs no budget.

Its logits are the sites' own, averaged, so their noise partly cancels. A softmax knows only the
differences between logits, and a site those between the classes that it has seen. Weighted least
squares finds the logits that fit all these differences best.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse.csgraph
from jaxtyping import Float

from vpntk_jax.classifier import imbalance
from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.preprocessing import Joined
from vpntk_jax.errors import InputError, listed
from vpntk_jax.privacy.report import Noised


class Site(NamedTuple):
    head: Head
    classes: Sequence[str]
    counts_noise: float  # The standard deviation.


def in_one_spelling(sites: Sequence[Site]) -> tuple[list[Site], tuple[str, ...]]:
    """And all their classes. A site that wrote NORMAL for normal cannot train again for free, so
    names that differ only in case are the first one's, unless a site tells them apart."""
    exact = any(len({n.casefold() for n in s.classes}) < len(s.classes) for s in sites)
    first: dict[str, str] = {}
    spelt = [[first.setdefault(n if exact else n.casefold(), n) for n in s.classes] for s in sites]
    return [s._replace(classes=n) for s, n in zip(sites, spelt, strict=True)], tuple(first.values())


def combined_head(sites: Sequence[Site], classes: Sequence[str]) -> Head:
    """With a row for each of `classes`, which must cover every site's."""
    _require_alike(sites)
    places = [np.equal.outer(np.array(classes), np.array(site.classes)) * 1.0 for site in sites]
    trusts = [place @ _trust(site) for place, site in zip(places, sites, strict=True)]
    multi_label = sites[0].head.multi_label
    if not multi_label:
        _require_linked(places, classes)
    precisions = [np.diag(t) - (not multi_label) * np.outer(t, t) / t.sum() for t in trusts]
    inverse = np.linalg.pinv(sum(precisions), 1e-12, hermitian=True)
    # Sites differ in their class sizes, so each one's are taken out before the sum's are put in.
    heads = [imbalance.balanced(s.head, Noised(s.head.counts, s.counts_noise)) for s in sites]
    parts = [inverse @ p @ q @ h.weights for p, q, h in zip(precisions, places, heads, strict=True)]
    weights = np.column_stack([*(part[:, :-1] for part in parts), sum(p[:, -1] for p in parts)])

    counts = Noised(
        np.sum([place @ head.counts for place, head in zip(places, heads, strict=True)], axis=0),
        float(np.linalg.norm([site.counts_noise for site in sites])),
    )
    size = sum(head.size or 0.0 for head in heads) if multi_label else None
    prepare = Joined(tuple(part for head in heads for part in head.preprocessing.parts))
    head = Head(prepare, weights.astype(np.float32), counts.value, size, balanced=True)
    if all(s.head.balanced for s in sites) or (not multi_label and imbalance.is_uneven(counts)):
        return head
    head = head.shifted(imbalance.prior_logits(head, counts))._replace(balanced=False)
    return imbalance.with_even_thresholds(head, counts) if multi_label else head


def _trust(site: Site) -> Float[np.ndarray, "class"]:
    """The inverse of a variance with two terms: 1/n from the sample, and 1/n² from the noise.

    A count within its noise of zero may be a class that the site has never seen.
    """
    sizes = np.maximum(site.head.counts - site.counts_noise, site.counts_noise / 10)
    return sizes**2 / (sizes + site.counts_noise**2)


def _require_alike(sites: Sequence[Site]) -> None:
    first = sites[0].head
    for number, (head, *_) in enumerate(sites, 1):
        if head.multi_label != first.multi_label:
            raise InputError(f"of inputs 1 and {number}, only one takes several labels an image")
        if head.width != first.width:
            raise InputError(
                f"input 1 takes {first.width} features and input {number} takes {head.width}; "
                "all sites must use one backbone"
            )


def _require_linked(places: Sequence[np.ndarray], classes: Sequence[str]) -> None:
    seen = np.array([place.sum(axis=1) for place in places])
    count, groups = scipy.sparse.csgraph.connected_components(seen.T @ seen)
    if count > 1:
        apart = [name for name, group in zip(classes, groups, strict=True) if group != groups[0]]
        raise InputError(
            f"no site has compared {listed(apart)} with {classes[0]}, not even by way of another "
            "class; sites must share some classes, and spell them alike"
        )
