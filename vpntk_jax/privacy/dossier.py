"""What the operator says about a run, for those who sign its dossier."""

import dataclasses
import os
import pathlib
import tomllib

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, listed

_LONGEST_TEXT = 2000  # Characters. They are copied into every file of a run.
_LARGEST_FILE = 100_000  # Bytes.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dossier:
    """The operator's own words. They are published as typed, and change no guarantee.

    Attributes:
      title: of the data set.
      purpose: for which the result is made.
      operator: who holds the data and ran the software.
      recipient: who is to get the result.
      note: any remark. The ledger's entry gets it too.
    """

    title: str | None = None
    purpose: str | None = None
    operator: str | None = None
    recipient: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        for name, text in vars(self).items():
            if not (text is None or (isinstance(text, str) and len(text) <= _LONGEST_TEXT)):
                raise InputError(f"{name} must be text of at most {_LONGEST_TEXT:,} characters")

    def updated(self, **fields: str | None) -> "Dossier":
        """With those of `fields` that are not None."""
        return dataclasses.replace(self, **{k: v for k, v in fields.items() if v is not None})


def dossier_from(settings: Dossier | PathLike | None, **fields: str | None) -> Dossier:
    """`settings` may be a TOML file, with lines such as `title = "..."`. `fields` override it.

    >>> dossier_from(Dossier(title="Chests", note="old"), note="new", purpose=None).note
    'new'
    """
    if isinstance(settings, str | os.PathLike):
        settings = _read(pathlib.Path(settings))
    if not isinstance(settings, Dossier | None):
        raise InputError("dossier must be a Dossier, or the path of a TOML file")
    return (settings or Dossier()).updated(**fields)


def identified_by(person_column: str | None, person_pattern: str | None) -> str | None:
    """For `Occasion.persons`. Both are settings that the user typed; no id is published."""
    if person_column is not None:
        return f"By the column or tag “{person_column}”"
    if person_pattern is not None:
        return f"By the pattern “{person_pattern}” in file names"
    return None


def _read(path: pathlib.Path) -> Dossier:
    if not path.is_file():
        raise InputError(f"no such dossier file: {path}")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is past the {_LARGEST_FILE:,} bytes of a dossier's settings")
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(
            f'{path} must be TOML in UTF-8, with lines such as title = "Chest X-rays": {error}'
        ) from error
    fields, known = {key.lower(): text for key, text in content.items()}, vars(Dossier())
    if len(fields) < len(content) or fields.keys() - known:
        raise InputError(f"{path} may set {listed(known)}, once each; it has {listed(content)}")
    return Dossier(**fields)
