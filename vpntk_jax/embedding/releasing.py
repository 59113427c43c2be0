"""Makes the release. This is the main job's only look at the private images.

Two passes: class counts and each view's moments, then the class sums of the NTK embedding,
standardised by those noised moments.
"""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import Array

from vpntk_jax.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batches
from vpntk_jax.data.classes import Classes, warn_about_classes
from vpntk_jax.data.pictures import to_signed
from vpntk_jax.embedding import statistics as stats
from vpntk_jax.embedding.embedder import Embedder, embed
from vpntk_jax.embedding.ntk import random_network
from vpntk_jax.embedding.release import EmbeddingSettings, Release
from vpntk_jax.embedding.views import image_views, is_texture, own_shifts
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import privacy_report, warn_if_delta_is_large
from vpntk_jax.privacy.sums import Chunk, Query, noised_sums

MAX_RELEASE_VALUES = 250_000_000
BATCH_SIZE = 64

_COUNTS_SHARE = 0.01
_STATISTICS_SHARE = 0.09


def make_release(
    source: ImageSource,
    classes: Classes,
    accountant: Accountant,
    *,
    settings: EmbeddingSettings,
    backbone: Backbone,
    identity: BackboneIdentity,
    public_pixels: np.ndarray,
    ntk: str,
) -> Release:
    """Spends the accountant's whole budget. `public_pixels` set the clips and the priors."""
    prior = stats.public_statistics(
        _views(backbone, to_signed(pixels), own_shifts(pixels))
        for pixels in public_pixels.reshape(-1, BATCH_SIZE, *public_pixels.shape[1:])
    )
    networks = {
        view: random_network(
            np.random.default_rng([settings.seed, index]),
            len(prior[view].centre),
            settings.texture_units if is_texture(view) else settings.whole_units,
            settings.weight_scale,
        )
        for index, view in enumerate(sorted(prior))
    }
    class_count, labels = len(classes.names), classes.indices(source.labels)
    _check_size(class_count * sum(network.weights.size for network in networks.values()))
    source.check()
    warn_about_classes(classes, source.labels)

    def chunks(title: str, contribute: Callable[..., dict[str, Factors]]) -> Iterator[Chunk]:
        size, channels = settings.size, settings.channels
        for pixels, batch_labels in batches(
            source, labels, size=size, channels=channels, batch_size=BATCH_SIZE, title=title
        ):
            yield batch_labels, contribute(to_signed(pixels), own_shifts(pixels))

    first = noised_sums(
        accountant,
        {"counts": Query(share=_COUNTS_SHARE, shape=(), classes=class_count)}
        | stats.moment_queries(prior, _STATISTICS_SHARE),
        chunks("Release, pass 1 of 2", functools.partial(_moments, backbone, prior)),
    )
    counts = first["counts"].value
    warn_if_delta_is_large(accountant.budget.delta, counts.sum())
    statistics = stats.noised_statistics(prior, first, counts.sum())

    share = accountant.share_left / len(networks)
    second = noised_sums(
        accountant,
        {
            f"sums/{view}": Query(
                share=share, shape=network.weights.shape, fill=True, classes=class_count
            )
            for view, network in networks.items()
        },
        chunks(
            "Release, pass 2 of 2",
            functools.partial(_gradients, Embedder(backbone, statistics, networks), ntk),
        ),
    )
    return Release(
        settings=settings,
        backbone=identity,
        classes=classes.names,
        privacy=privacy_report(accountant, classes.source),
        statistics=statistics,
        networks=networks,
        counts=counts,
        sums={view: second[f"sums/{view}"].value.astype(np.float32) for view in networks},
    )


def _check_size(values: int) -> None:
    if values > MAX_RELEASE_VALUES:
        raise InputError(
            f"the release would hold {values:,} values, past the limit of "
            f"{MAX_RELEASE_VALUES:,}; use fewer classes or --quality=fast"
        )


_views = jax.jit(image_views)


@jax.jit
def _moments(
    backbone: Backbone, prior: dict[str, stats.Statistics], images: Array, shifts: Array
) -> dict[str, Factors]:
    ones = as_factors(np.ones((len(images), 1), np.float32))
    views = image_views(backbone, images, shifts)
    return {"counts": ones} | stats.moment_contributions(prior, views)


@functools.partial(jax.jit, static_argnames="ntk")
def _gradients(embedder: Embedder, ntk: str, images: Array, shifts: Array) -> dict[str, Factors]:
    return {f"sums/{view}": part for view, part in embed(embedder, images, shifts, ntk).items()}
