"""The least that a mean can be when only the two margins of a joint distribution are known.

These are Fréchet's bounds, which give those of Tian and Pearl (2000) on the probabilities of
necessity and sufficiency. The greatest mean is the least of the negative.
"""

import numpy as np

from docause.base.arrays import Floats


def least_mean(costs: Floats, caps: Floats) -> Floats:
    """Over all shares along the last axis that add up to 1 and stay within their caps."""
    costs, caps = np.broadcast_arrays(costs, np.minimum(caps, 1))
    order = costs.argsort(axis=-1)
    totals = np.minimum(np.take_along_axis(caps, order, -1).cumsum(axis=-1), 1)
    totals[..., -1] = 1
    shares = np.diff(totals, prepend=0)
    return np.asarray((shares * np.take_along_axis(costs, order, -1)).sum(axis=-1))


def least_joint_mean(costs: Floats, before: Floats, after: Floats) -> Floats:
    """A lower bound on the mean of `costs` [..., state before, state after], given both margins.

    Each line of the costs takes its own least, perhaps after one line, whose mean is known, is
    taken from all. That is exact for two states, and where only one line has any cost.
    """
    caps = after[..., None, :] / np.maximum(before, 1e-300)[..., None]
    lines = [costs[..., [state], :] for state in range(costs.shape[-2])]
    lines = lines[:1] if len(lines) == 2 else [*lines, 0 * lines[0]]
    bounds = [
        (line[..., 0, :] * after).sum(axis=-1)
        + (before * least_mean(costs - line, caps)).sum(axis=-1)
        for line in lines
    ]
    return np.asarray(np.max(bounds, axis=0))
