"""What a dossier says about its run, and the archive that carries it."""

from vpntk_jax.cli.base import SWITCH, TEXT, Command, Flag

FLAGS: dict[str, Flag] = {
    "disjoint": (
        SWITCH,
        "State that no person is in two of the inputs. Otherwise their budgets add up.",
    ),
    "dossier": (TEXT, "A TOML file that sets any of title, purpose, operator, recipient and note."),
    "note": (TEXT, "A remark for the dossier, which is published, and for the ledger."),
    "operator": (TEXT, "For the dossier: who holds the data and runs this."),
    "purpose": (TEXT, "For the dossier: what the result is for."),
    "recipient": (TEXT, "For the dossier: who is to get the result."),
    "title": (TEXT, "For the dossier: the name of the data set."),
}
DOSSIER = ("title", "purpose", "operator", "recipient", "note", "dossier")

COMMANDS: dict[str, Command] = {
    "pack": Command(
        "Write one archive of a --run's publishable files, with their checksums.",
        ("run", "out"),
        (),
        own_flags={
            "run": (TEXT, "A run's folder."),
            "out": (TEXT, "The .zip file to write, outside the run's folder."),
        },
    ),
}
