"""Serial dependence in the rows' order, told apart from sorting and from stacked batches.

Sorting and stacking make neighbours alike too, but nearby rows stay exchangeable: a row is as like
the next but one as it is like the next. In a series the likeness fades from the first step on, so
the variogram (Matheron 1963) rises, or one column leads another.

Groups of uneven size make it rise too, in the columns that each group holds at one value, such as
its region. Those are a sign of time only where most of the table's columns agree.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.tables.codes import levels_of
from docause.tables.lags import places_in_time
from docause.tables.repeats import row_keys
from docause.tables.table import Categorical, Table
from docause.tables.units import demeaned

Mask = NDArray[np.bool_]

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 30, 3000, 32
_LEAST_RISE = 0.25
"""Of the variogram from one step to two, which in an autoregression is the coefficient. Two such
columns add an eighth to the variance of their correlation (Bartlett 1935)."""
_SURE, _SURE_LEAD = 4.0, 6.0
"""In standard errors: for all columns together, and for one of up to 500 pairs."""
_BY_CHANCE = 0.11
"""What each idle column is expected to add to the sum of those deviates that are beyond 2."""
_LONGEST_PERIOD = 64
_LEAST_LEAD = 0.15
_LEAST_MEMORY, _SMOOTH = 0.08, 0.75
"""Autocorrelations: of a column, and of its changes or its blocks' means. The spacings of sorted
rows have little, and so have the means of rows that were collected batch by batch."""
_BLOCKS, _FEWEST_BLOCKS = (4, 12), 50
_DRIFT_BLOCKS, _FEWEST_MEANS = (4, 12, 24, 48, 96), 25
_APART = 2.0
"""Times the variance that chance gives so many means. One idle column in 700 is beyond it."""
_WANDERS, _JUMP = 0.3, 4.5
"""The autocorrelation of a drift's means, and a batch's jump in times their median change."""
_SORTED = 0.7
"""The share of rows by which a column's rises outnumber its falls, if it is sorted in batches."""
_LASTING = 0.5
"""The autocorrelation that most columns must have, for those that are held to count."""
_LEAST_HELD, _FEW_VALUES = 0.1, 4
"""The share of rows that repeat the last, and the range in which any move is to a near value."""
_CAP = 8
"""Times the median of the squared changes. One normal change in 20 is beyond it."""


def is_serial(table: Table, order: NDArray[np.intp], runs: NDArray[np.integer]) -> bool:
    """Whether the rows, in this order, are a series. Rows of different `runs` aren't neighbours."""
    names, values, joined = looked_at(table, order, runs)
    if len(rows := middle(order)) < _FEWEST_ROWS or len(names) < 2:
        return False
    coded = np.array([isinstance(table[name], Categorical) for name in names])
    if not _is_worth_a_look(values, joined):
        return False
    fresh = np.append(True, np.diff(np.nan_to_num(values)).any(axis=0) | ~joined)
    if not fresh.all() and len(np.unique(row_keys(table.take(rows)))) > 0.9 * fresh.sum():
        values, joined = values[:, fresh], joined[fresh[1:]]  # expanded from counts
    own = are_original(values)
    values, coded = values[own], coded[own]
    changes, shared = np.diff(values), _belong_to_groups(values, joined)
    if (smooth := _are_smooth(changes, joined[1:] & joined[:-1])).sum() > 1:
        values = np.where((smooth & ~coded)[:, None], changes, values[:, 1:])
        joined = joined[1:] & joined[:-1]
    keys, inner = _sort_keys(values, coded, joined)
    sorting, values = values[keys], values[~keys & ~shared & ~_is_periodic(values)]
    if len(values) < 2:
        return False
    free = values[_moves_freely(values, sorting, inner)]
    leads = len(free) > 1 and not keys.any() and one_leads(standardised(free), inner)
    if leads or _fades_twice(free, inner):
        return True
    # Noise, or a value that seldom changes, hides the fading until rows are taken together.
    is_sorted = (np.abs(np.diff(sorting, 2)) > 1e-9).any()
    lengths = () if is_sorted else _BLOCKS
    blocks = (_in_blocks(values, joined, n) for n in lengths if len(joined) >= n * _FEWEST_BLOCKS)
    if any(_fades_twice(own[_are_smooth(own, whole)], whole) for own, whole in blocks):
        return True
    return not is_sorted and _drift_apart(values, joined, len(coded))


def is_series(table: Table) -> bool:
    """Whether each unit's rows follow on from each other along the table's own time."""
    runs = np.zeros(len(table), np.int32) if table.units is None else table.units
    return table.times is not None and is_serial(table, np.argsort(places_in_time(table)), runs)


def looked_at(
    table: Table, order: NDArray[np.intp], runs: NDArray[np.integer]
) -> tuple[Sequence[str], Floats, Mask]:
    """The columns that judge an order, their cells, and whether each row leads on to the next."""
    rows = middle(order)
    names = in_order(name for name in table.names if name not in table.dated)[:_MOST_COLUMNS]
    return names, scaled_cells(table, names, rows), np.diff(runs[rows]) == 0


def middle(order: NDArray[np.intp]) -> NDArray[np.intp]:
    """As many rows in a row as it takes to judge an order."""
    start = max(len(order) - _MOST_ROWS, 0) // 2
    return order[start : start + _MOST_ROWS]


def scaled_cells(table: Table, names: Sequence[str], rows: NDArray[np.intp]) -> Floats:
    """[column, row] of numbers and codes, none beyond 1."""
    values = np.empty((len(names), len(rows)))
    for own, name in zip(values, names, strict=True):
        own[:] = table[name].cells.take(rows)
    ends = (f.reduce(values, axis=1, keepdims=True, initial=0) for f in (np.fmin, np.fmax))
    values /= np.abs([*ends]).max(axis=0, initial=1e-300)
    return values


def carried(values: Floats) -> Floats:
    """With each missing cell at its column's last value."""
    last = np.maximum.accumulate((values == values) * np.arange(values.shape[1]), axis=1)
    return np.take_along_axis(values, last, axis=1)


def are_original(values: Floats) -> Mask:
    """The columns that don't rise and fall just as an earlier one does, like its logarithm."""
    signs = np.sign(np.nan_to_num(np.diff(values)))
    shared = np.abs(signs @ signs.T)
    same = (shared == shared.diagonal()) & (shared == shared.diagonal()[:, None])
    turns = np.abs(signs.sum(axis=1)) < 0.9 * shared.diagonal()
    return np.asarray(~(np.tril(same, -1).any(axis=1) & turns))


def are_held(values: Floats) -> Mask:
    """The columns that stay at a value for a while and then jump, unlike a drift that is rounded.

    Stays at the commonest value, such as a day's rain of 0, don't count.
    """
    held = (values[:, 1:] == values[:, :-1]).mean(axis=1) > _LEAST_HELD
    for place in np.flatnonzero(held):
        ranks = levels_of(values[place][values[place] == values[place]])[1]
        steps = ((moves := np.abs(np.diff(ranks))) == 1).sum()
        creeps = ranks.max() > _FEW_VALUES and 2 * steps > np.count_nonzero(moves)
        stays = (moves == 0) & (ranks[1:] != np.bincount(ranks).argmax())
        held[place] = stays.sum() > steps and not creeps
    return np.asarray(held)


def _belong_to_groups(values: Floats, joined: Mask) -> Mask:
    """The held columns that mark a few batches, or at whose changes another column jumps too.

    Switches each keep their own time. In a log whose readings are refreshed together, most columns
    have a memory.
    """
    memories = np.abs(_memories(standardised(values), joined))
    if (memories > _LASTING).sum() > (memories > 1e-9).sum() / 2:
        return np.zeros(len(values), bool)
    sizes = np.abs(np.diff(values))
    moved = (sizes > 0) - (sizes > 0).mean(axis=1, keepdims=True)
    together = moved @ standardised(sizes).T > _SURE * np.linalg.norm(moved, axis=1)[:, None]
    np.fill_diagonal(together, False)
    batches = (sizes > 0).sum(axis=1) <= _FEW_VALUES
    return np.asarray(are_held(values) & (together.any(axis=1) | batches))


def _is_worth_a_look(values: Floats, joined: Mask) -> bool:
    """Whether two columns are like their last rows, those before or those of their stretch, or one
    leads another."""
    values, least = standardised(values), max(_LEAST_MEMORY, 2.5 / np.sqrt(len(joined)))
    far = np.einsum("ij,ij->i", values[:, 2:], values[:, :-2]) / len(joined)
    alike = np.maximum(np.abs(_memories(values, joined)), np.abs(far)) > least
    stretch = np.arange(values.shape[1]) * _FEWEST_MEANS // values.shape[1]
    sums = np.add.reduceat(values, np.flatnonzero(np.diff(stretch, prepend=-1)), axis=1)
    alike |= np.vecdot(sums, sums) > _APART * values.shape[1]
    return bool(alike.sum() > 1) or one_leads(values, joined)


def _are_smooth(values: Floats, joined: Mask) -> Mask:
    return _memories(standardised(values), joined) > _SMOOTH


def _memories(values: Floats, joined: Mask) -> Floats:
    return np.asarray(np.vecdot(values[:, 1:], _if_joined(values, joined)) / max(joined.sum(), 1))


def _if_joined(values: Floats, joined: Mask) -> Floats:
    """All rows but the last, with 0 in each that the next doesn't follow."""
    return values[:, :-1] if joined.all() else values[:, :-1] * joined


def _in_blocks(values: Floats, joined: Mask, length: int) -> tuple[Floats, Mask]:
    """The means of so many rows at a time, and whether no break lies in or between two blocks."""
    starts, seen = np.arange(0, values.shape[1], length), values == values
    sums, sizes = (np.add.reduceat(own, starts, 1) for own in (np.nan_to_num(values), seen * 1))
    whole = np.logical_and.reduceat(np.append(True, joined), starts)
    return sums / np.where(sizes, sizes, np.nan), whole[1:] & whole[:-1]


def _is_periodic(values: Floats) -> Mask:
    """The columns that repeat exactly, as a design's factors do in their standard order."""
    periods = range(1, min(values.shape[1] // 3, _LONGEST_PERIOD) + 1)
    same = [(values[:, period:] == values[:, :-period]).all(axis=1) for period in periods]
    return np.asarray(np.any([np.zeros(len(values), bool), *same], axis=0))


def _fades_twice(values: Floats, joined: Mask) -> bool:
    """Whether the likeness fades in two directions at least.

    One is what sorting roughly by an unrecorded size gives. It also does no harm: a spurious
    correlation takes two sources that are each serially dependent.
    """
    if len(values) < 2 or not (fading := _fading(values, joined)).any():
        return False
    seen = values[fading] == values[fading]
    own = standardised(carried(values[fading]))
    rest = np.where(seen, _beside_first_component(own), np.nan)
    return bool(_fading(rest, joined, most=True).any())


def _beside_first_component(values: Floats) -> Floats:
    """What the first principal component leaves of [column, row]."""
    first = np.linalg.eigh(values @ values.T)[1][:, -1]
    return np.asarray(values - np.outer(first, first @ values))


def _drift_apart(values: Floats, joined: Mask, size: int) -> bool:
    """Whether most of a table's `size` columns wander under their noise, each in its own way.

    Stacked batches make them all jump at once, and a lost sort key moves them in one direction.
    Yes-or-no columns don't count, since a survey that is listed place by place has many that drift.
    """
    values = values[[len(np.unique(own[own == own])) > 2 for own in values]]
    rises = (np.diff(values) > 0).mean(axis=1) - (np.diff(values) < 0).mean(axis=1)
    if len(values) < (fewest := max(2 * size / 3 - 1, min(size, 3))) or abs(rises).max() > _SORTED:
        return False
    runs = np.append(0, np.cumsum(~joined))
    values = demeaned(standardised(values), runs)
    found = False
    for length in (n for n in _DRIFT_BLOCKS if len(joined) >= n * _FEWEST_MEANS):
        means, whole = _in_blocks(values, joined, length)
        means, least = standardised(means), max(_WANDERS, 2 / np.sqrt(whole.sum() + 1))
        if len(own := means[_memories(means, whole) > least]) < fewest:
            continue
        moves = np.abs(own[:, 2:] - own[:, :-2])
        jumps = (moves > _JUMP * np.median(moves, axis=1, keepdims=True)).sum(axis=0)
        if 2 * jumps.max() > len(own):
            return False
        rest = standardised(_beside_first_component(own))
        found |= bool(2 * (_memories(rest, whole) > least).sum() > len(own))
    return found


def _fading(values: Floats, joined: Mask, *, most: bool = False) -> Mask:
    """The columns whose variogram changes from one step to two, if it surely does in two of them,
    or in `most`."""
    triples, none = joined[1:] & joined[:-1], np.zeros(len(values), bool)
    if (count := int(triples.sum())) < _FEWEST_ROWS - 2:
        return none
    near, far = np.diff(values) ** 2, (values[:, 2:] - values[:, :-2]) ** 2
    if (unknown := np.isnan(near[:, 1:] + near[:, :-1])).any():
        near, far = np.nan_to_num(near), np.where(unknown, 0, far)
    # The cap keeps outliers and the jumps between batches from counting for more than one row.
    some = np.sort(np.hstack([own[:, :: 1 + count // 150] for own in (near, far)]))
    middles = (some.shape[1] + (some == 0).sum(axis=1) - 1) // 2
    cap = _CAP * some[np.arange(len(some)), middles, None]
    near, far = np.minimum(near, cap), np.minimum(far, cap)[:, triples]
    near = ((near[:, 1:] + near[:, :-1]) / 2 * ~unknown)[:, triples]
    rises = (far - near) / np.maximum(near.mean(axis=1, keepdims=True), 1e-300)
    sizes = np.abs(rises.mean(axis=1))
    # Under exchangeability a coefficient's variance is about 2 / count, or more if it rarely moves.
    deviates = sizes / np.sqrt(np.maximum(2, rises.var(axis=1) / (1 + sizes) ** 2) / count)
    fading = (sizes > _LEAST_RISE) & (deviates > 2)
    if most:
        return fading if 2 * fading.sum() >= len(fading) else none
    if fading.sum() < 2:
        return none
    own = standardised(rises[fading])
    variance = max(np.abs(own @ own.T).sum() / count, fading.sum())
    beyond_chance = deviates[fading].sum() - _BY_CHANCE * (~fading).sum()
    return fading if beyond_chance > _SURE * np.sqrt(variance) else none


def standardised(values: Floats) -> Floats:
    """With outliers clipped, and each missing cell at the mean."""
    if np.isnan(means := values.sum(axis=1, keepdims=True) / max(values.shape[1], 1)).any():
        seen = np.maximum((values == values).sum(axis=1, keepdims=True), 1)
        means = np.nansum(values, axis=1, keepdims=True) / seen
        values = np.where(values == values, values, means)
    values = values - means
    spreads = np.sqrt(np.einsum("ij,ij->i", values, values) / max(values.shape[1], 1))
    values *= 1 / np.maximum(spreads, 1e-300)[:, None]
    return np.asarray(values.clip(-4, 4, out=values))


def one_leads(values: Floats, joined: Mask) -> bool:
    """Whether a standardised column is more like another's next row than its last."""
    count = max(int(joined.sum()), 1)
    lagged = _if_joined(values, joined) @ values[:, 1:].T / count
    return bool(np.abs(lagged - lagged.T).max() > max(_LEAST_LEAD, _SURE_LEAD * np.sqrt(2 / count)))


def _sort_keys(values: Floats, coded: Mask, joined: Mask) -> tuple[Mask, Mask]:
    """The columns that the rows are sorted by, and the neighbours within all keys but the last."""
    keys, inner = np.zeros(len(values), bool), joined
    values = np.nan_to_num(values, nan=np.inf).clip(max=2)
    changes = np.diff(values)
    while inner.sum() >= _FEWEST_ROWS:
        groups = np.append(0, np.cumsum(~inner))
        moves = ((changes != 0) & inner).sum(axis=1)
        up = ((changes > 0) & inner).sum(axis=1)
        ordered = np.minimum(up, moves - up) <= 0.02 * moves
        for place in np.flatnonzero(coded & ~ordered & ~keys):  # states may be in any order
            distinct = len(np.unique(groups * 8 + values[place]))
            ordered[place] = distinct == moves[place] + groups[-1] + 1
        if not (found := np.flatnonzero(ordered & ~keys)).size:
            break
        keys[found] = True
        finer = inner & (changes[found[moves[found].argmin()]] == 0)
        coarse = found[moves[found] < inner.sum() / 2]
        joined = inner = inner & ~changes[coarse].any(axis=0) if coarse.size else finer
        if not coarse.size:
            return keys, np.diff(groups) == 0
    return keys, joined


def _moves_freely(values: Floats, keys: Floats, joined: Mask) -> Mask:
    """The columns that change often, in both directions, and not in step with a key."""
    changes = np.nan_to_num(np.diff(values))[:, joined]
    moves, up = (changes != 0).sum(axis=1), (changes > 0).sum(axis=1)
    free = (moves > 0.2 * joined.sum()) & (np.minimum(up, moves - up) > 0.2 * moves)
    for spacing in np.abs(np.nan_to_num(np.diff(keys))[:, joined]):
        if len(spacing) and spacing.std() > 0.5 * spacing.mean():
            with np.errstate(invalid="ignore", divide="ignore"):
                follows = np.corrcoef(np.sqrt(spacing), np.sqrt(np.abs(changes)))[0, 1:]
            free &= ~(follows > 0.1)
    return np.asarray(free)
