"""Budgets, ledgers, hosts and the audit."""

from vpntk_jax.cli.base import NUMBER, SWITCH, TEXT, WHOLE, Command, Flag, Result, wrote
from vpntk_jax.cli.dossier import DOSSIER
from vpntk_jax.errors import InputError, listed

FLAGS: dict[str, Flag] = {
    "confidence": (NUMBER, "The chance that the bound is true (default 0.95)."),
    "coordinator": (TEXT, "HOST:PORT of the first process, to join hosts by hand."),
    "delta": (NUMBER, "The chance that the guarantee fails (default 1e-5)."),
    "distributed": (SWITCH, "Join the other hosts of a Slurm job or a TPU pod."),
    "epsilon": (
        NUMBER,
        "The privacy budget; smaller protects more. diagnose and audit default to 1.",
    ),
    "holdout": (
        TEXT,
        "Sensitive test images for noised scores. They take 5 % of the budget, and 25 % if few.",
    ),
    "holdout_labels": (TEXT, "The label table of --holdout."),
    "ledger": (
        TEXT,
        "The file that keeps the data's total budget; by default one for each --data.",
    ),
    "neighbours": (
        TEXT,
        "add_remove (default), or replace_one (the paper's), which doubles the noise.",
    ),
    "process_id": (WHOLE, "This process's number, from 0, to join hosts by hand."),
    "processes": (WHOLE, "How many there are, to join hosts by hand."),
    "raise_total": (SWITCH, "Raise an existing ledger's total to --total_epsilon."),
    "rho": (NUMBER, "The privacy budget in zCDP, in place of --epsilon."),
    "sigma": (NUMBER, "One Gaussian's noise over its sensitivity."),
    "total_epsilon": (NUMBER, "Create --ledger with this total."),
    "trials": (WHOLE, "Runs of each mechanism on each neighbouring data set (default 300,000)."),
    "unit": (TEXT, "image or person: what a new ledger protects, or a run on repeated patients."),
}
# For the binary alone: a program calls `jax.distributed.initialize` itself.
HOST_FLAGS = ("distributed", "coordinator", "processes", "process_id")
_PERSONS = ("person_column", "person_pattern", "unit")
PRIVACY = ("delta", "classes", "neighbours", *_PERSONS, "ledger", *DOSSIER)
HOLDOUT = ("holdout", "holdout_labels")


def _budget(result: Result) -> str:
    if "sigma" in result:
        return ", ".join(f"{name} = {value:.7g}" for name, value in result.items())
    terms = f"delta = {result['delta']:g}, unit {result['unit']}, neighbours {result['neighbours']}"
    if "spends" in result:
        return "\n".join(
            [
                *result["weak_protection"],
                f"Ledger: {result['ledger']}",
                f"Total: epsilon = {result['epsilon']:g} (rho = {result['rho']:.6g}), {terms}",
                *map(_entry, result["spends"]),
                f"Spent: epsilon = {result['epsilon_spent']:.6g} (rho = {result['rho_spent']:.6g})",
                f"Left: {_left(result)}",
                *([wrote(result["page"])] if "page" in result else []),
            ]
        )
    claimed, recomputed = result["epsilon"], result["recomputed_epsilon"]
    found = f"epsilon = {claimed:.7g} is claimed, and {recomputed:.7g} recomputed"
    if not result["holds"]:
        raise InputError(f"the run's claim does NOT hold: {result['fault']}")
    compared = (
        f"It equals the copy inside {' and '.join(result['compared_with'])}."
        if result["compared_with"]
        else "Only its arithmetic was checked: no release, prompts or classifier lie beside it."
    )
    lines = [*result["weak_protection"], f"The claim holds: {found}, at {terms}", compared]
    if result["sites"]:
        stated = ", and rests on the statement that nobody is at two (--disjoint)"
        lines.append(f"It combines {result['sites']} sites{stated * result['assumes_disjoint']}.")
    if result["folder_checked"]:
        litter = f", and a file browser's {listed(result['litter'], 3)}, which `pack` leaves out"
        lines.append(f"The folder holds only this run's files{litter if result['litter'] else ''}.")
    return "\n".join(lines)


def _left(balance: Result) -> str:
    if not (epsilon := balance["epsilon_left"]):
        return "nothing; --total_epsilon with --raise_total would allow more"
    return f"rho = {balance['rho_left']:.6g}, enough for one run at epsilon = {epsilon:g}"


def _entry(spend: Result) -> str:
    note = f" ({' '.join(spend['note'].split())})" if spend["note"] else ""
    date = spend["date"] or "undated"
    return f"  {date}: {spend['job']} in {spend['out']}: rho = {spend['rho']:.6g}{note}"


def _audit(result: Result) -> str:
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
    bound = result["distribution_free_bound"]
    free = f"Assuming no shape for the curve, epsilon is at least {bound:.3f}"
    return "\n".join([f"The audit passed: {found}", *lines, result["assumption"], free])


COMMANDS: dict[str, Command] = {
    "budget": Command(
        "Create or show a --ledger, check a --run's claim, or convert --epsilon, --rho or --sigma.",
        (),
        (
            "ledger",
            "data",
            "total_epsilon",
            "raise_total",
            "unit",
            "neighbours",
            "out",
            "title",
            "run",
            "epsilon",
            "rho",
            "sigma",
            "delta",
        ),
        _budget,
        {
            "data": (TEXT, "In place of --ledger: the one that runs on this path use by default."),
            "ledger": (TEXT, "The file that keeps a data set's total budget."),
            "out": (TEXT, "An .html file, for one page of all that the ledger has paid for."),
        },
    ),
    "audit": Command(
        "Attack the mechanisms with canaries, for a lower bound on epsilon. Reads no data.",
        (),
        ("epsilon", "delta", "neighbours", "trials", "confidence"),
        _audit,
    ),
}
