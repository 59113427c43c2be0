"""What each --method means: ours, the VP-NTK paper's, and two baselines from the same parts."""

import dataclasses

from vpntk_jax.errors import require_choice

POOLED_VIEW = "whole.stage4"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    # The release. Stored releases assume these three.
    views: tuple[str, ...]
    network: str
    single_query: bool = True  # No noised statistics and no labeller: all goes to the embedding.
    # The defaults of the flags of these names. None leaves the choice to the quality or the size.
    neighbours: str = "replace_one"
    ntk: str = "fast"
    generator: str | None = None
    site: str = "layers"
    mapping: str = "random"
    loss: str = "mmd"
    kappa: float = 1.0
    eta: float | None = None
    alpha: float = 0.0
    steps: int | None = None
    memory: float = 0.8  # See FitSettings. It has no flag.


_DEPTHS = ("pixels", "stage1", "stage2", "stage3")
_TEXTURES = tuple(f"texture.{depth}" for depth in _DEPTHS)
# In place of the default's, with codes. What lies where says little about images with no layout.
PAINTED_VIEWS = (*_TEXTURES, *(f"texture.centre.{depth}" for depth in _DEPTHS), POOLED_VIEW)
# With codes and a layout.
LAID_OUT_VIEWS = (*PAINTED_VIEWS, "whole.pixels", "whole.stage2", "whole.stage3")

METHODS = {
    "default": Method(
        views=(*_TEXTURES, *(f"whole.{depth}" for depth in _DEPTHS), POOLED_VIEW),
        network="sine",
        single_query=False,
        neighbours="add_remove",
        mapping="learned",
    ),
    "paper": Method(
        views=(POOLED_VIEW,),
        network="relu",
        ntk="autodiff",
        generator="instance64",
        site="feature",
        loss="mixed",
        kappa=16.0,
        eta=1e-2,
        alpha=0.05,
        steps=200,
        memory=0.0,
    ),
    "dp_ntk": Method(views=("plain.pixels",), network="relu"),
    "dp_merf": Method(views=("plain.pixels",), network="fourier"),
}


def method_named(name: str) -> Method:
    require_choice("method", name, METHODS)
    return METHODS[name]
