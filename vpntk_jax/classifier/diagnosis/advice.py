"""A diagnosis in plain words."""

from collections.abc import Mapping
from typing import Any

from vpntk_jax.classifier.imbalance import UNEVEN

NOTICE = "SENSITIVE, NOT PRIVATE: computed without noise. Share it only if its data is public."

_WORTH_MENTIONING = 0.03  # A smaller difference in error may be the rehearsal's luck.
_POOR_ERROR = 0.25


def recommendation(diagnosis: Mapping[str, Any]) -> list[str]:
    forecast, beta = diagnosis["forecast"], diagnosis["beta"]
    error, floor = forecast["expected_error"], forecast["non_private_error"]
    lines = [
        f"Expect about {error:.0%} error at epsilon = {forecast['epsilon']:g} with "
        f"{forecast['examples']:,} examples; without privacy this sample gives {floor:.0%}."
    ]
    if floor > _POOR_ERROR:
        lines.append(
            "These features separate the classes poorly even without noise. Try "
            "--quality=best, another --backbone or a larger --input_size before spending."
        )
    if error - floor > _WORTH_MENTIONING:
        lines.append(f"Noise costs {100 * (error - floor):.0f} points here. {_remedy(forecast)}")
    elif floor <= _POOR_ERROR:
        lines.append("Privacy costs little here: train with this backbone and the defaults.")
    verdict = (
        "within the range where the number of features does not matter"
        if beta["squared_times_p"] <= 1
        else "above 1, so collapse is partial and small data sets gain from fewer features"
    )
    lines.append(
        f"The median feature shift beta is {beta['median']:.3f}, and beta squared times "
        f"{diagnosis['dimension']} features is {beta['squared_times_p']:.3g}: {verdict}."
    )
    if diagnosis["imbalance"] > UNEVEN:
        lines.append(
            f"The largest class is {diagnosis['imbalance']:.0f} times the smallest. If the "
            "sensitive data is like that, `train` gives all classes the same weight, which costs "
            "the large ones some accuracy; --noreweight does not."
        )
    if forecast["examples"] > 2 * diagnosis["sample_size"]:
        lines.append("The forecast learned from this smaller sample, so it errs on the high side.")
    return lines


def _remedy(forecast: Mapping[str, Any]) -> str:
    pca = forecast["with_private_pca"]
    if pca and forecast["expected_error"] - pca["error"] > _WORTH_MENTIONING:
        return f"--pca={pca['components']} brings the error to about {pca['error']:.0%}."
    return (
        "More examples or a larger epsilon would help, and so may a PCA fitted on similar "
        "public images (--public_data)."
    )
