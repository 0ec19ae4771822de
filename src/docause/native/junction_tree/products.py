"""A large clique as a stack of matrix products, where its tables are much smaller than it is.

The tables fall into three groups, and sweeps multiply each group into one array: the factors
[shared, row, term], the terms [shared, term, column] and the sums [shared, row, column]. The
clique's total is then linear in each of the three. Its derivative by one of them is a product of
the other two, and stands in for all the tables outside that group (Darwiche 2003).
"""

from docause.base.arrays import Floats
from docause.native.dialect import LANES, ahead, call
from docause.native.entries import Entry
from docause.native.junction_tree.sweeps import BASES, COLUMN, Pass, listed, read_pass
from docause.native.junction_tree.vectors import add_multiple, dot
from docause.native.kernel import routine

_LEAST_CLIQUE = 2000
_GAIN = 2.0
"""How many times fewer steps than the clique has cells the groups and their products must take."""

GROUPS = 3
_FACTORS, _TERMS, _SUMS = range(GROUPS)
NOTED = 5
_COLUMN, _ADDRESS, _AXES, _CELLS, _GROUP = range(NOTED)
"""The words in `noted` for each group and then each listed table. Axes are bit sets of places in
`loop`. A group's address is that of its array, and its column that of the derivative."""


@routine
def _cells(now: Pass, axes: int) -> int:
    cells, level = 1, 0
    while axes >> level:
        cells *= now.sizes[now.loop[level]] if axes >> level & 1 else 1
        level += 1
    return cells


@routine
def _note_tables(now: Pass, count: int) -> int:
    """Put the free variables into `loop`, and return the bit set of them all."""
    depth = 0
    for table in range(count):
        line, noted = (
            ahead(now.lines, table * now.width),
            ahead(now.noted, NOTED * (GROUPS + table)),
        )
        axes, cells = 0, 1
        for i in range(now.starts[line[COLUMN]], now.starts[line[COLUMN] + 1]):
            variable = now.scopes[i]
            if now.fixed[variable] < 0:
                if now.levels[variable] < 0:
                    now.levels[variable], now.loop[depth] = depth, variable
                    depth += 1
                axes, cells = axes | 1 << now.levels[variable], cells * now.sizes[variable]
        noted[_COLUMN], noted[_ADDRESS] = line[COLUMN], line[BASES]
        noted[_AXES], noted[_CELLS], noted[_GROUP] = axes, cells, -1
    for level in range(depth):
        now.levels[now.loop[level]] = -1
    return (1 << depth) - 1


@routine
def _divide(now: Pass, count: int) -> None:
    """From the largest table down, each joins the group that it adds fewest cells to."""
    for group in range(GROUPS):
        now.noted[NOTED * group + _AXES] = now.noted[NOTED * group + _CELLS] = 0
    for _ in range(count):
        largest, most = now.noted, 0
        for table in range(GROUPS, GROUPS + count):
            noted = ahead(now.noted, NOTED * table)
            if (noted[_GROUP] < 0) & (noted[_CELLS] > most):
                largest, most = noted, noted[_CELLS]
        best, least = 0, 1 << 62
        for place in range(GROUPS):
            own = ahead(now.noted, NOTED * place)
            added = _cells(now, own[_AXES] | largest[_AXES]) - own[_CELLS]
            if added < least:
                best, least = place, added
        largest[_GROUP] = best
        now.noted[NOTED * best + _AXES] |= largest[_AXES]
        now.noted[NOTED * best + _CELLS] += least


@routine
def _shape(now: Pass, matrix: int, shared: int, middle: int, inner: int, width: int) -> None:
    """Write an array's axes and strides into its spare column. Its rows have this width."""
    at, stride = now.starts[now.spare + matrix], 1
    for part in range(3):
        axes = inner if part == 0 else middle if part == 1 else shared
        for level in range(62, -1, -1):
            if axes >> level & 1:
                now.scopes[at], now.strides[at] = now.loop[level], stride
                at, stride = at + 1, stride * now.sizes[now.loop[level]]
        stride = width if part == 0 else stride
    now.starts[now.spare + matrix + 1] = at


@routine
def _list_group(now: Pass, count: int, first: int, last: int, group: int) -> int:
    """List a group's tables among those from `first` up to `last`."""
    for table in range(GROUPS + first, GROUPS + last):
        noted = ahead(now.noted, NOTED * table)
        if noted[_GROUP] == group:
            count = listed(now, count, noted[_COLUMN], noted[_ADDRESS])
    return count


@routine
def _array(now: Pass, matrix: int, word: int) -> Floats:
    return ahead(now.work, now.noted[NOTED * matrix + word])


@routine
def _differentiate(now: Pass, wanted: int, stacks: int, rows: int, terms: int, width: int) -> None:
    """The derivatives by the `wanted` arrays. That by the factors is left at 0 where they are."""
    factors, by_factors = _array(now, _FACTORS, _ADDRESS), _array(now, _FACTORS, _COLUMN)
    right, by_right = _array(now, _TERMS, _ADDRESS), _array(now, _TERMS, _COLUMN)
    sums, by_sums = _array(now, _SUMS, _ADDRESS), _array(now, _SUMS, _COLUMN)
    vectors = width // LANES
    for row in range(stacks * rows):
        own, first = ahead(sums, row * width), row // rows * terms
        for term in range(terms):
            factor, at = factors[row * terms + term], (first + term) * width
            if factor != 0:
                if wanted >> _FACTORS & 1:
                    by_factors[row * terms + term] = dot(own, ahead(right, at), vectors)
                if wanted >> _TERMS & 1:
                    add_multiple(ahead(by_right, at), factor, own, vectors)
                if wanted >> _SUMS & 1:
                    add_multiple(ahead(by_sums, row * width), factor, ahead(right, at), vectors)


@Entry
def multiply(record: int, reads: int, count: int, sweeper: int) -> float:
    """Do what `sweep` would for probabilities, and return 1; or 0 if a sweep should be quicker."""
    now = read_pass(record)
    clique = _cells(now, _note_tables(now, count))
    if clique < _LEAST_CLIQUE:
        return 0.0
    _divide(now, count)
    shared = now.noted[_AXES] & now.noted[NOTED + _AXES] & now.noted[2 * NOTED + _AXES]
    turn = columns = rows = terms = longest = 0  # the columns are the longest side
    for tried in range(GROUPS):
        a = now.noted[NOTED * tried + _AXES] & ~shared
        b = now.noted[NOTED * ((tried + _TERMS) % GROUPS) + _AXES] & ~shared
        c = now.noted[NOTED * ((tried + _SUMS) % GROUPS) + _AXES] & ~shared
        if _cells(now, b & c) > longest:
            turn, columns, rows, terms, longest = tried, b & c, a & c, a & b, _cells(now, b & c)
    stacks, height, depth = _cells(now, shared), _cells(now, rows), _cells(now, terms)
    width = (longest + LANES - 1) // LANES * LANES
    steps = stacks * height * depth * (2 + width // (4 * LANES))
    wanted, end = 0, now.room_at
    for table in range(GROUPS + reads, GROUPS + count):
        wanted |= 1 << (now.noted[NOTED * table + _GROUP] - turn) % GROUPS
    for role in range(GROUPS):
        noted = ahead(now.noted, NOTED * role)
        cells = (depth if role == _TERMS else height) * (depth if role == _FACTORS else width)
        is_read = (role == _FACTORS) | (wanted != 1 << role)
        noted[_ADDRESS], noted[_COLUMN] = end, end + stacks * cells * is_read
        end = noted[_COLUMN] + stacks * cells * (wanted >> role & 1)
        steps += noted[_CELLS]
    if clique < _GAIN * steps or end > now.room_at + now.room:
        return 0.0
    for cell in range(now.room_at, end):
        now.work[cell] = 0.0
    _shape(now, _FACTORS, shared, rows, terms, depth)
    _shape(now, _TERMS, shared, terms, columns, width)
    _shape(now, _SUMS, shared, rows, columns, width)
    for source in range(GROUPS):
        address = now.noted[NOTED * source + _ADDRESS]
        if address < now.noted[NOTED * source + _COLUMN]:
            given = _list_group(now, 0, 0, reads, (source + turn) % GROUPS)
            call(sweeper, (record, given, listed(now, given, now.spare + source, address)))
    _differentiate(now, wanted, stacks, height, depth, width)
    for result in range(GROUPS):
        if wanted >> result & 1:
            group = (result + turn) % GROUPS
            own = _list_group(now, 0, 0, reads, group)
            read = listed(now, own, now.spare + result, now.noted[NOTED * result + _COLUMN])
            call(sweeper, (record, read, _list_group(now, read, reads, count, group)))
    return 1.0
