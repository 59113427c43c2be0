"""The commands that make synthetic images."""

from vpntk_jax.cli.base import NUMBER, TEXT, WHOLE, Command, Flag, Result
from vpntk_jax.cli.dossier import DOSSIER
from vpntk_jax.cli.privacy import HOLDOUT, HOST_FLAGS, PRIVACY
from vpntk_jax.cli.reading import READING

FLAGS: dict[str, Flag] = {
    "alpha": (
        NUMBER,
        "The weight of the prompts' square norm in the loss (default 0; the paper's is 0.05).",
    ),
    "channels": (WHOLE, "3 for colour, 1 for grey (default: by a noised look at the images)."),
    "count": (WHOLE, "Images to sample in all (default: set by the quality and the size)."),
    "eta": (NUMBER, "The per-class prompts' learning rate (default 0.02; the paper's is 0.01)."),
    "generator": (
        TEXT,
        "painter (released codes), structure (released layouts and a refiner), "
        "plain32 or instance64 (a prompted generator), "
        "pool:FOLDER of public images, icgan:FOLDER, or the FOLDER of a generator that you "
        "pretrained. By default the release decides.",
    ),
    "images_per_step": (
        WHOLE,
        "Of the fit (default: set by the quality); fewer need less memory.",
    ),
    "kappa": (NUMBER, "The scale at which prompts are applied (default 1; the paper's is 16)."),
    "loss": (TEXT, "mmd (default), cosine or mixed (the paper's)."),
    "mapping": (
        TEXT,
        "Where classes start in the generator: learned (default) or random (the paper's).",
    ),
    "method": (TEXT, "default, paper (VP-NTK as published), or the baselines dp_ntk and dp_merf."),
    "ntk": (TEXT, "fast (default), or autodiff for vmap(grad). Both give the same embedding."),
    "per_class": (WHOLE, "Images in each class, or in the smallest that matters, roughly."),
    "persons": (WHOLE, "Persons in all, roughly, for a guarantee by person."),
    "proportions": (TEXT, "balanced (default), or noised to follow the noised class sizes."),
    "quality": (TEXT, "fast (default; minutes on a CPU), standard or best (for a GPU)."),
    "release": (TEXT, "The folder that `release` wrote, or several sites' folders: a/,b/,c/."),
    "site": (
        TEXT,
        "The prompts to train: layers (default), latent, pixel, or feature (the paper's), which "
        "gives features and no images.",
    ),
    "size": (WHOLE, "The images' side: 32, 64, 128 or 256 (default: by a noised look, to 128)."),
    "steps": (WHOLE, "Training steps (default: by the quality; a noisy release gets fewer)."),
}
_RELEASING = ("quality", "size", "channels", *PRIVACY, "method", "backbone")
_FITTING = (
    "generator",
    "steps",
    "images_per_step",
    "site",
    "mapping",
    "loss",
    "kappa",
    "eta",
    "alpha",
)
_EVERY_STAGE = ("seed", "weights")


def _forecast(result: Result) -> str:
    return (
        f"{result['advice']}\n"
        f"Release size: {result['release_megabytes']:,.0f} MB\n"
        "If the images share a layout, as scans and faces do:\n"
        f"{_route(result['with_structure'])}\n"
        "If they are cells or tissue, or grey:\n"
        f"{_route(result['with_codes'])}\n"
        f"If they are photographs:\n{_route(result)}"
    )


def _route(result: Result) -> str:
    minutes = result["cpu_minutes"]
    stages = ", ".join(f"{stage} {time:,.0f}" for stage, time in minutes.items())
    return (
        f"  Signal against noise: about {result['signal_to_noise']:.3g} to 1 for a class, with "
        f"noise of {result['noise_stddev']:.3g} on each sum\n"
        f"  Smallest useful class: {result['smallest_useful_class']:,} {result['unit']}s\n"
        f"  Time: roughly {sum(minutes.values()):,.0f} minutes on this machine ({stages}), "
        f"with {result['steps']:,} steps"
    )


COMMANDS: dict[str, Command] = {
    "plan": Command(
        "Forecast the verdict, the noise and the time. Reads no data.",
        ("classes", "per_class", "epsilon"),
        ("delta", "quality", "size", "channels", "neighbours", "steps", "persons"),
        _forecast,
        {
            "classes": (WHOLE, "How many classes there are."),
            "size": (WHOLE, "The synthetic images' side in pixels: 32 (default), 64, 128 or 256."),
            "channels": (WHOLE, "3 for colour (default), 1 for grey."),
        },
    ),
    "synthesize": Command(
        "Make publishable synthetic images: release, fit and sample in one go.",
        ("data", "epsilon", "out"),
        (
            *("count", "proportions", *_RELEASING, *HOLDOUT, *READING),
            *(*_FITTING, "ntk", *_EVERY_STAGE, *HOST_FLAGS),
        ),
    ),
    "release": Command(
        "Spend the budget on one release from the sensitive images.",
        ("data", "epsilon", "out"),
        (*_RELEASING, *READING, "ntk", *_EVERY_STAGE, *HOST_FLAGS),
    ),
    "fit": Command(
        "Fit a synthesiser to a release. Reads no sensitive data.",
        ("release", "out"),
        (*_FITTING, "disjoint", *DOSSIER, "ntk", *_EVERY_STAGE, *HOST_FLAGS),
    ),
    "sample": Command(
        "Draw images from a fit. Reads no sensitive data.",
        ("run", "out"),
        ("count", "proportions", "generator", *_EVERY_STAGE),
    ),
}
