"""The only place where a budget becomes an account that mechanisms can draw on."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from vpntk_jax.boundary.examples import PrivateData
from vpntk_jax.boundary.holdout import Holdout
from vpntk_jax.boundary.overlap import refuse_shared_holdout
from vpntk_jax.data.base import ImageSource
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import Budget
from vpntk_jax.privacy.report import Occasion, PrivacyReport
from vpntk_jax.runtime import devices


@contextlib.contextmanager
def opened(budget: Budget, occasion: Callable[[], Occasion]) -> Iterator[Account]:
    """Inside, no compiled program goes to disk, and all hosts keep in step."""
    with devices.above_the_boundary(), devices.together(in_step=True):
        yield Account(budget, None, occasion)


def require_scorable(data: PrivateData, holdout: PrivateData, groups: Sequence[str] = ()) -> None:
    """The checks that decode nothing."""
    if isinstance(data.source, ImageSource) and not isinstance(holdout.source, ImageSource):
        raise InputError("the data holds images, so the holdout must too")
    Holdout(holdout, groups)


def reserve_holdout(
    account: Account, data: PrivateData, holdout: PrivateData, groups: Sequence[str] = ()
) -> None:
    """Pays for one later look. Call it first, once `data` knows the shapes to keep."""
    held = Holdout(holdout, groups)
    refuse_shared_holdout(data.checked(), holdout.checked())
    held.reserve(account)


def paid_holdout(
    report: PrivacyReport, holdout: PrivateData, groups: Sequence[str] = ()
) -> Holdout:
    """The look that `report` lists. The caller must see to it that only one answer is ever kept."""
    terms = ("epsilon", "delta", "rho", "neighbours", "unit")
    account = Account(Budget(**{t: getattr(report, t) for t in terms}))
    held = Holdout(holdout, groups)
    held.reserve(account, paid=report.mechanisms)
    if not set(account.spends) <= set(report.mechanisms):
        raise InputError("this run did not pay for these held-out scores")
    return held
