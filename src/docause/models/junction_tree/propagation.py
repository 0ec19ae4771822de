"""Sums of products along a planned junction tree (Shafer and Shenoy 1990)."""

from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.models.junction_tree.plans import InferencePlan
from docause.native.junction_tree.products import multiply
from docause.native.junction_tree.propagation import pass_messages
from docause.native.junction_tree.sweeps import sweep


class Tables(NamedTuple):
    """Table t is `values[offsets[t]:offsets[t + 1]]`, over variables of these `sizes`."""

    values: Floats
    offsets: Integers
    roles: Integers
    sizes: Integers


def propagate(
    tables: Tables, plan: InferencePlan, rows: Integers, weights: Floats, mode: int, out: Floats
) -> Floats:
    """Pass messages for each row of states (-1 if free), and return the log of each row's total.

    A row's weight times the posterior of each collected table and then of the result is added to
    its row of `out`, or to the only one.

    Under LOG_MAX the best states are written into `rows` instead, and the last `len(sizes)` tables
    must be one for each variable alone.
    """
    work = np.empty(int(plan.cells))
    multiplier = multiply.address if plan.room else 0
    tree = plan.tree, plan.scopes
    return pass_messages(
        sweep.address, multiplier, plan.room, *tables, *tree, rows, weights, mode, work, out
    )
