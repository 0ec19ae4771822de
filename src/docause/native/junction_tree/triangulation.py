"""Compiled loops that choose an order of elimination and make a junction tree of it.

Variables are indices into `sizes`. Table t has the axes `axes[starts[t]:starts[t + 1]]`. A variable
of size 1, which is how an observed one is given, takes no part.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Integers
from docause.native.dialect import ahead, as_floats, popcount
from docause.native.junction_tree.pointers import hold, pointer
from docause.native.kernel import kernel, routine

WEIGHTED_FILL, FILL, WEIGHT, FRONT = range(4)
"""Which variable goes next: the one whose new edges weigh least, are fewest, or whose table is
smallest (Kjærulff 1990). FRONT is FILL along one advancing front, which suits grids and time
slices. Under each rule a variable that needs no new edge comes first."""

_HOPELESS_DEGREE = 60
"""A table over more variables can't be enumerated, so their missing edges aren't counted."""


_IN_FRONT, _DONE = 1, 2
STEP_ROOM = _HOPELESS_DEGREE + 6


class _Moral(NamedTuple):
    """The graph being eliminated. Row v of `adjacent` is the bit set of v's neighbours, and one
    more row, `stale`, marks the variables whose cost must be worked out again."""

    sizes: Integers
    adjacent: Integers
    stale: Integers
    words: int


@routine
def _members(bits: Integers, words: int, found: Integers) -> int:
    count = 0
    for word in range(words):
        left = bits[word]
        while left:
            found[count] = 64 * word + popcount(~left & (left - 1))
            count += 1
            left &= left - 1
    return count


@routine
def _cost(graph: _Moral, variable: int, rule: int, found: Integers) -> float:
    count = _members(ahead(graph.adjacent, variable * graph.words), graph.words, found)
    if count > _HOPELESS_DEGREE:
        return 1e30 * count
    cells, fill = 1.0 * graph.sizes[variable], 0
    for i in range(count):
        a = found[i]
        cells *= graph.sizes[a]
        for j in range(i):
            b = found[j]
            if not graph.adjacent[a * graph.words + (b >> 6)] >> (b & 63) & 1:
                fill += graph.sizes[a] * graph.sizes[b] if rule == WEIGHTED_FILL else 1
    return cells if (rule == WEIGHT) & (fill > 0) else fill + 0.01 * math.log(cells)


@routine
def _join(graph: _Moral, variables: Integers, count: int) -> None:
    """Make these variables a clique, and mark the costs that this changes."""
    for i in range(count):
        a = variables[i]
        own = ahead(graph.adjacent, a * graph.words)
        graph.stale[a >> 6] |= (graph.sizes[a] > 1) << (a & 63)
        for j in range(i):
            b = variables[j]
            other = ahead(graph.adjacent, b * graph.words)
            if (graph.sizes[a] > 1) & (graph.sizes[b] > 1) & (own[b >> 6] >> (b & 63) & 1 == 0):
                own[b >> 6] |= 1 << (b & 63)
                other[a >> 6] |= 1 << (a & 63)
                for word in range(graph.words):
                    graph.stale[word] |= own[word] & other[word]


@kernel
def eliminate(
    sizes: Integers,
    starts: Integers,
    axes: Integers,
    used: Integers,
    keep: Integers,
    rule: int,
    seed: int,
    bound: float,
    steps: Integers,
) -> tuple[float, int]:
    """Eliminate every variable of the used tables but `keep`, with noise unless `seed` is 0.

    `steps` gets, for each in turn, the variable, its number of neighbours and those neighbours; it
    needs STEP_ROOM for each variable. Returns the cells visited and the length written, and gives
    up once the cells pass `bound`.
    """
    count, start = len(sizes), pointer(starts)
    words = count // 64 + 1
    scratch = np.zeros((count + 1) * (words + 6), np.int64)
    graph = _Moral(pointer(sizes), ahead(pointer(scratch), words), pointer(scratch), words)
    status = ahead(graph.adjacent, count * words)
    found = ahead(status, count)
    # A tournament: place p holds the cheaper of places 2p and 2p + 1, and variables are the leaves.
    winners = ahead(found, count)
    costs = as_floats(ahead(winners, 2 * count + 2))
    for place in range(2 * count + 2):
        costs[place] = math.inf
    for table in range(len(used)):
        width = (start[table + 1] - start[table]) * (pointer(used)[table] > 0)
        _join(graph, ahead(pointer(axes), start[table]), width)
    for i in range(len(keep)):
        status[pointer(keep)[i]] = _DONE
    length, work, noise, spread = 0, 0.0, seed, (1 + seed % 3) / 3072
    while True:
        step = ahead(pointer(steps), length)
        for i in range(_members(graph.stale, words, step)):
            a = step[i]
            graph.stale[a >> 6] = 0
            noise = noise * 6364136223846793005 + 1442695040888963407 * (seed != 0)
            cost = math.inf if status[a] == _DONE else _cost(graph, a, rule, found)
            cost += 1e6 * ((rule == FRONT) & (cost >= 1) & (status[a] != _IN_FRONT))
            place = count + a
            costs[place], winners[place] = cost * (1 + (noise >> 40 & 1023) * spread), a
            while place > 1:
                cheaper = place ^ (costs[place] >= costs[place ^ 1])
                place >>= 1
                costs[place], winners[place] = costs[cheaper], winners[cheaper]
        if costs[1] == math.inf:
            break
        variable, around = winners[1], ahead(step, 2)
        degree = _members(ahead(graph.adjacent, variable * words), words, around)
        step[0], step[1], status[variable] = variable, degree, _DONE
        cells = 1.0 * graph.sizes[variable]
        for i in range(degree):
            cells *= graph.sizes[around[i]]
            status[around[i]] |= (costs[1] >= 1) & (status[around[i]] != _DONE)
            graph.adjacent[around[i] * words + (variable >> 6)] &= ~(1 << (variable & 63))
        length, work = length + degree + 2, work + cells
        if work > bound:
            break
        graph.stale[variable >> 6] = 1 << (variable & 63)
        _join(graph, around, degree)
    return work, length + hold(scratch)


ROWS = 5
START, FIRST, NEXT, HOME, VARIABLE = range(ROWS)
"""The rows of a tree. Its columns are the given tables, then one message for each variable
eliminated, then the result. A message also stands for the clique that sends it.

START: where the column's axes begin. FIRST: a clique's smallest table, or -1 if it was merged into
another. NEXT: the next larger table in the same clique, or -1. HOME: the clique that a message's
variable is summed out in. VARIABLE: that variable."""


@kernel
def assemble(
    sizes: Integers,
    starts: Integers,
    axes: Integers,
    used: Integers,
    keep: Integers,
    steps: Integers,
) -> tuple[Integers, Integers, float, float, float]:
    """The flat tree of an elimination, its axes, and the cells visited, stored and most at once."""
    tables, root, at, step = len(used), len(used), 0, pointer(steps)
    while at < len(steps):
        at, root = at + step[at + 1] + 2, root + 1
    columns, size, start = root + 2, pointer(sizes), pointer(starts)
    tree = np.zeros(ROWS * columns, np.int64)
    scopes = np.zeros(len(axes) + len(steps) + len(keep), np.int64)
    scratch = np.zeros(len(sizes) + 3 * columns, np.int64)
    begins, scope = ahead(pointer(tree), START * columns), pointer(scopes)
    first, following = ahead(begins, FIRST * columns), ahead(begins, NEXT * columns)
    home, eliminated = ahead(begins, HOME * columns), ahead(begins, VARIABLE * columns)
    parent, lead = pointer(scratch), ahead(pointer(scratch), 3 * columns)
    cells, visited = as_floats(ahead(parent, columns)), as_floats(ahead(parent, 2 * columns))
    for column in range(root + 1):
        source, length = pointer(keep), len(keep)
        if column < tables:
            source, length = ahead(pointer(axes), start[column]), start[column + 1] - start[column]
        elif column < root:
            source, length = ahead(step, 2), step[1]
            eliminated[column], lead[step[0]] = step[0], root - column
            step = ahead(source, length)
        cells[column] = 1.0
        for i in range(length):
            scope[begins[column] + i] = source[i]
            cells[column] *= size[source[i]]
        begins[column + 1], first[column], home[column] = begins[column] + length, -1, column
    for column in range(root + 1):
        above = root  # the clique of the column's first variable to go
        for i in range(begins[column], begins[column + 1]):
            above = root - lead[scope[i]] if root - lead[scope[i]] < above else above
        parent[column] = above
        if (column >= tables) & (column < root):
            visited[column] += (visited[column] == 0) * cells[column] * size[eliminated[column]]
            inside = begins[above + 1] - begins[above] + 1 == begins[column + 1] - begins[column]
            if (above < root) & inside & (visited[above] == 0):
                home[column], visited[above], visited[column] = above, visited[column], 0.0
    work = stored = largest = cells[root]
    for column in range(root - 1, -1, -1):
        home[column] = home[home[column]]
        if pointer(used)[column] > 0 if column < tables else visited[column] > 0:
            link = ahead(first, home[parent[column]])
            while link[0] >= 0 and cells[link[0]] < cells[column]:
                link = ahead(following, link[0])
            following[column], link[0] = link[0], column
            work, stored = work + visited[column], stored + cells[column] * (column >= tables)
            largest = visited[column] if visited[column] > largest else largest
    return tree, scopes, work + hold(scratch), stored, largest
