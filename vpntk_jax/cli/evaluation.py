"""The command that scores on real data."""

from collections.abc import Iterator

from vpntk_jax.cli.base import TEXT, WHOLE, Command, Flag, Result
from vpntk_jax.cli.reading import READING
from vpntk_jax.errors import listed

FLAGS: dict[str, Flag] = {
    "fine_tuning_steps": (
        WHOLE,
        "Of the pretrained network (default 200, or fewer with fewer --steps; 0 for none).",
    ),
    "probe_images": (
        WHOLE,
        "Images of each side for the probe and the distances (default 1000; 0 for none).",
    ),
    "protocol": (TEXT, "small (default; a small CNN) or full (a ResNet18, for a GPU)."),
    "real": (TEXT, "Real test images, in any form that --data takes, or digits:test."),
    "synthetic": (TEXT, "The images to train on, such as run/images, or a run's features.npz."),
    "train": (
        TEXT,
        "The run's training images, to train the same networks on and find near copies.",
    ),
    "train_labels": (TEXT, "The label table of --train."),
    "train_split": (TEXT, "The split of --train (default: train, where it has splits by name)."),
}


def _scores(result: Result) -> str:
    lines = list(_of_the_classifier(result)) if result["model"] else []
    if len(result["recipients"] or ()) > 1:
        lines.append(f"Balanced accuracy at {result['size']} px, by network:")
        tuned = f"{(result['fine_tuning'] or {}).get('network')} fine-tuned"
        for name, scores in result["recipients"].items():
            title = name.replace("fine_tuned", tuned).replace("_on_", " on ")
            lines.append(f"  {title}: {_with_interval(scores)}")
    if result.get("layout_precision") is not None:
        lines.append(
            f"Layout precision {result['layout_precision']:.2f}, "
            f"recall {result['layout_recall']:.2f}"
        )
    if found := result["features"]:
        lines.append(
            f"On {found['network']} features: linear probe {found['probe_accuracy']:.1%}, "
            f"Frechet distance {found['frechet_distance']:.4g}, "
            f"precision {found['precision']:.1%}, "
            f"recall {found['recall']:.1%}"
        )
    if near := result["nearest"]:
        lines.append(
            f"Median distance to the nearest training image: samples "
            f"{near['synthetic']['median']:.3f}, test images {near['test']['median']:.3f}"
        )
    return "\n".join(lines)


def _of_the_classifier(result: Result) -> Iterator[str]:
    yield (
        f"Accuracy on real images (sensitive, not private): {result['accuracy']:.1%}, "
        f"balanced {_percent(result['balanced_accuracy'])}, for {result['model']}"
    )
    if ends := result["intervals"]["auc"]:
        yield f"AUC {result['auc']:.3f} (95% interval {ends[0]:.3f} to {ends[1]:.3f})"
    for key in ("sensitivity", "specificity"):
        shares = [f"{name} {_percent(share)}" for name, share in result[key].items()]
        yield f"{key.capitalize()}: {listed(shares, 10)}"
    if point := result["operating_point"]:
        yield (
            f"At the model's operating point, set to find {point['target']:.1%} of "
            f"{point['positive']}: it finds {_percent(result['sensitivity'][point['positive']])}"
        )
    if result["unfamiliar"] is not None:
        yield f"Marked as unlike the training data: {result['unfamiliar']:.1%}"
    for name, scores in (result["groups"] or {}).items():
        yield f"Group {name!r}, {scores['examples']:,} examples: balanced {_with_interval(scores)}"


def _with_interval(scores: Result) -> str:
    ends = scores["intervals"]["balanced_accuracy"]
    return _percent(scores["balanced_accuracy"]) + (
        " ({:.1%} to {:.1%})".format(*ends) if ends else ""
    )


def _percent(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.1%}"


COMMANDS: dict[str, Command] = {
    "evaluate": Command(
        "Score --synthetic images, or a --model, on real ones. Its output is sensitive.",
        ("real", "out"),
        (
            "synthetic",
            "model",
            "train",
            "group_column",
            "person_column",
            "person_pattern",
            "balanced",
            "quality",
            "size",
            "steps",
            "fine_tuning_steps",
            "train_split",
            "train_labels",
            "protocol",
            "probe_images",
            "backbone",
            "seed",
            "weights",
            *READING,
        ),
        _scores,
        {
            "backbone": (
                TEXT,
                "To fine-tune and to probe (default: networks that the run did not use).",
            ),
            "quality": (TEXT, "fast (default), or standard for larger networks trained longer."),
            "size": (WHOLE, "The side to score at (default: the samples' own, from 32 to 64)."),
            "steps": (WHOLE, "Of the network that is trained from scratch (default 1000)."),
            "person_column": (
                TEXT,
                "Names each real image's person, whom intervals resample whole.",
            ),
            "person_pattern": (
                TEXT,
                "The same, by a regular expression's first group in file names.",
            ),
        },
    ),
}
