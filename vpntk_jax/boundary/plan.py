"""How a release shares out its budget: one line for each look at the data, in their order.

Only these constants and earlier noised answers set a share. The account refuses whatever would
pass the total, and privacy.json lists what was really spent.
"""

from typing import NamedTuple


class Line(NamedTuple):
    share: float  # Of ρ.
    adds: str  # What one unit adds to the sum, at most.


# A holdout's share comes off first. The survey and the structure follow the counts, with shares
# that depend on them (structure/shares.py); every later line shrinks in proportion to pay for them.
RELEASE = {
    "counts": Line(0.01, "1 to its class, or 1/√k to each of k labels, and then 1 to the size"),
    "labeller": Line(0.45, "as for a classifier, whose own plan divides this share"),
    "scales": Line(0.09, "each view's mean and mean square, clipped in the prior's units"),
    # It takes all that is left, in equal parts for the views: more where a line above is not used.
    "embedding": Line(0.45, "a unit vector for each view, to its classes as in the counts"),
}
