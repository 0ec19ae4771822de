"""A table as the regressions read it."""

from typing import NamedTuple

from docause.base.arrays import Codes, Floats, Integers
from docause.native.dialect import ahead, reader
from docause.native.kernel import routine
from docause.native.scores.additive_noise.vectors import Singles, as_singles

ONES = 0
NOISE_FLOOR = 1e-4
"""The least spread of a standardised variable that counts as unexplained."""


class Features(NamedTuple):
    """A number has one line, itself, and then curves. A category's lines contrast its states."""

    rows: int
    variables: int
    values: Integers  # singles, [feature, row]: ones, lines and curves, then truths and masks
    ranks: Integers  # 0, 1, 2 and so on
    starts: Integers  # each variable's first feature
    curves: Integers  # its first curve
    ends: Integers
    truths: Integers  # the feature that holds a number with its ties broken
    masks: Integers  # the feature that is 1 in the rows on which a variable is scored
    numeric: Integers  # [feature]: whether it is a number's
    states: Integers  # 0 for a number
    codes: Codes  # [variable, row]: the state, numbered from the commonest
    prices: Floats  # the nats that a variable's lines cost
    shaped: Integers  # whether a variable is in any pair that departs from the Gaussian copula
    spreads: Codes  # [variable, other]: whether it tells more of the other's spread than its mean
    keys: Integers  # a random word for each feature, and from 1 on for each variable too
    spots: Integers  # the same, but a variable's are in a row, so that their sums lie together
    tabulated: int  # the first so many features have their sums of products in `products`
    products: Floats
    memory: Integers  # a sum's key xor its bits, and its bits, so threads need no lock
    memory_mask: int


read_features = reader(Features)


@routine
def feature(data: Features, number: int) -> Singles:
    """Its value in each row."""
    return ahead(as_singles(data.values), number * data.rows)
