"""What samples teach those who get them, beside what the real images would have."""

from collections.abc import Iterator

from vpntk_jax.evaluation.fine_tuning import fine_tuned
from vpntk_jax.evaluation.lessons import Lessons
from vpntk_jax.evaluation.outcomes import Predictor, Probabilities
from vpntk_jax.evaluation.settings import ScoringConfig
from vpntk_jax.evaluation.training import from_scratch
from vpntk_jax.models.backbones.base import Backbone


def recipients(
    samples: Lessons,
    probabilities: Probabilities | None,
    real: Lessons | None,
    pretrained: Backbone | None,
    config: ScoringConfig,
) -> Iterator[tuple[str, Predictor]]:
    """Each network under its name, trained when it is asked for. All get the same seed."""
    soft = None if probabilities is None else samples.with_probabilities(probabilities)
    for suffix, lessons in (("", samples), ("_on_probabilities", soft), ("_on_real", real)):
        if lessons is None:
            continue
        if lessons is not soft:
            yield f"scratch{suffix}", from_scratch(lessons, config.scratch, config.seed)
        if pretrained is not None:
            steps = config.fine_tuning_length
            yield f"fine_tuned{suffix}", fine_tuned(lessons, pretrained, steps, config.seed)
