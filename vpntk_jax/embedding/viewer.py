"""From batches of pixels to their views, through checked programs."""

from collections.abc import Iterator

import jax
import numpy as np

from vpntk_jax.embedding import programs
from vpntk_jax.embedding.views import Views, own_shifts
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.presets.methods import Method
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows, rows_of


class Viewer:
    """In two steps, so that a second pass need not run the backbone again. A method of one pass
    does all in the second. The prior shares the compiled backbone."""

    def __init__(self, backbone: Backbone, method: Method):
        self.stages = None if method.single_query else RowProgram(programs.stages, backbone)
        rest = backbone if method.single_query else None
        self._views = RowProgram(programs.views, rest, names=method.views)

    def staged(self, rows: Rows, *, shifted: bool = True) -> Rows:
        pixels = rows.columns["pixels"]
        images = {"pixels": pixels, "shifts": own_shifts(pixels) * shifted}
        return rows.with_columns(**images, **(self.stages(images) if self.stages else {}))

    def viewed(self, staged: Rows) -> Rows:
        return staged.through(self._views, *(staged.columns.keys() - {"labels"}))

    def of_public(self, pixels: np.ndarray, batch_size: int) -> Iterator[Views]:
        """The same on any number of devices: one device's batch at a time, and no shifts."""
        each = batch_size // jax.local_device_count()
        for rows in rows_of(np.zeros(len(pixels), int), pixels=pixels).batches(batch_size):
            views = jax.device_get(dict(self.viewed(self.staged(rows, shifted=False)).columns))
            del views["labels"]
            for end in range(each, np.count_nonzero(rows.weights) + 1, each):
                yield {view: tokens[end - each : end] for view, tokens in views.items()}
