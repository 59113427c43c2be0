"""What each command says about the result of its call."""

from typing import Any

from vpntk_jax.errors import InputError

Result = dict[str, Any]


def wrote(path: object) -> str:
    return f"Wrote {path}"


def predicted(predictions: list[Any]) -> str:
    return f"Wrote {len(predictions)} predictions"


def scores(result: Result) -> str:
    text = (
        f"Accuracy on real images (not private): {result['accuracy']:.1%}, "
        f"balanced {result['balanced_accuracy']:.1%}, for {result['model']}"
    )
    if found := result["features"]:
        text += (
            f"\nOn {found['network']} features: linear probe {found['probe_accuracy']:.1%}, "
            f"Frechet distance {found['frechet_distance']:.4g}, "
            f"precision {found['precision']:.1%}, "
            f"recall {found['recall']:.1%}"
        )
    return text


def diagnosis(result: Result) -> str:
    return "\n".join([result["notice"], *result["recommendation"]])


def forecast(result: Result) -> str:
    minutes = result["cpu_minutes"]
    stages = ", ".join(f"{stage} {time:,.0f}" for stage, time in minutes.items())
    return (
        f"Signal against noise: about {result['signal_to_noise']:.3g} to 1 for a class, with noise "
        f"of {result['noise_stddev']:.3g} on each sum\n"
        f"Smallest useful class: {result['smallest_useful_class']:,} images\n"
        f"Release size: {result['release_megabytes']:,.0f} MB\n"
        f"Time: roughly {sum(minutes.values()):,.0f} minutes on one CPU core ({stages})\n"
        f"{result['advice']}"
    )


def budget(result: Result) -> str:
    if "sigma" in result:
        return ", ".join(f"{name} = {value:.7g}" for name, value in result.items())
    terms = f"delta = {result['delta']:g}, unit {result['unit']}, neighbours {result['neighbours']}"
    if "spends" in result:
        lines = [f"Total: epsilon = {result['epsilon']:g} (rho = {result['rho']:.6g}), {terms}"]
        lines += [f"  {s['job']} in {s['out']}: rho = {s['rho']:.6g}" for s in result["spends"]]
        return "\n".join(
            [
                *lines,
                f"Spent: epsilon = {result['epsilon_spent']:.6g} (rho = {result['rho_spent']:.6g})",
                f"Left: rho = {result['rho_left']:.6g}, enough for one run at epsilon = "
                f"{result['epsilon_left']:g}",
            ]
        )
    claimed, recomputed = result["epsilon"], result["recomputed_epsilon"]
    found = f"epsilon = {claimed:.7g} is claimed, and {recomputed:.7g} recomputed"
    if not result["holds"]:
        cause = found if result["private"] is True else "it was made with seeded noise"
        raise InputError(f"the run's claim does NOT hold: {cause}")
    return f"The claim holds: {found}, at {terms}"


def audit(result: Result) -> str:
    found = (
        f"epsilon is at least {result['epsilon_lower_bound']:.3f} with {result['confidence']:.1%} "
        f"confidence, against a claim of {result['epsilon']:g}"
    )
    if not result["passed"]:
        raise InputError(f"the audit FAILED: {found}")
    lines = [
        f"  {attack['mechanism']}, by {attack['unit']}: {attack['epsilon_lower_bound']:.3f}"
        for attack in result["attacks"]
    ]
    return "\n".join([f"The audit passed: {found}", *lines])
