"""Scans of the rows that drop a candidate function at its first contradiction."""

from docause.base.arrays import Codes, Floats, Integers
from docause.native.dialect import ahead
from docause.native.entries import Entry


@Entry
def mark_curves(
    values: Floats, orders: Integers, count: int, rows: int, most: int, out: Integers
) -> float:
    """Mark [a, b] if b moves often, but turns round at most `most` times, as a grows."""
    marked = 0
    for a in range(count):
        order, x = ahead(orders, a * rows), ahead(values, a * rows)
        for b in range(count):
            y, turns, moves, heading, last = ahead(values, b * rows), 0, 0, 0, order[0]
            for step in range(1, rows if a != b else 0):
                row = order[step]
                rise = (y[row] > y[last]) - (y[row] < y[last]) if x[row] > x[last] else 0
                turns, moves = turns + (rise * heading < 0), moves + rise * rise
                heading = rise if rise else heading
                last = row if y[row] == y[row] else last
                if turns > most:
                    break
            if turns <= most and moves > 3 * turns + 8:
                out[a * count + b], marked = 1, marked + 1
    return float(marked)


MOST_INPUTS = 6
MOST_SURVIVORS = 2000
SLOT = MOST_INPUTS + 3


@Entry
def list_survivors(
    codes: Codes,
    own: Codes,
    sizes: Integers,
    pools: Codes,
    orders: Integers,
    limits: Integers,
    scratch: Integers,
    out: Integers,
) -> float:
    """List each target with the smallest sets within whose cells it changes at most `slack` times.

    A row of `out` is the number of the order of the rows, the target, the size of the set, and its
    members. `seen` holds each cell's last state, above a stamp that grows with each set, so that it
    needs no clearing. Without slack a scan may start anywhere, and it starts at the target's first
    change: a rare event would otherwise take long to contradict anything.
    """
    count, rows, length, slack, room = limits[0], limits[1], limits[3], limits[6], limits[7]
    chosen, seen = ahead(scratch, count), ahead(scratch, count + MOST_INPUTS)
    found = stamp = 0
    for task in range(limits[2] * count):
        target, order = task % count, ahead(orders, task // count * length)
        states, pooled, before, size, fresh = ahead(own, target * rows), 0, found, limits[4], True
        for other in range(count):
            scratch[pooled] = other
            pooled += pools[target * count + other] != 0 and other != target
        first = 0
        while (
            pooled
            and not slack
            and first + 2 < length
            and states[order[first + 1]] == states[order[0]]
        ):
            first += 1
        while size <= pooled and size <= limits[5] and found < MOST_SURVIVORS:
            cells, slot = 1, ahead(out, found * SLOT)
            for place in range(size):
                chosen[place] = place if fresh else chosen[place]
                slot[3 + place] = scratch[chosen[place]]
                cells *= sizes[slot[3 + place]] if cells <= room else 1
            stamp, changes, step = stamp + (1 << 16), (slack + 1) * (cells > room), first
            while step < first + length and changes <= slack:
                row, cell, step = order[step if step < length else step - length], 0, step + 1
                if row < 0:
                    break
                state = lacking = states[row]
                for place in range(size):
                    code = codes[slot[3 + place] * rows + row]
                    cell, lacking = cell * sizes[slot[3 + place]] + code, lacking | code
                if lacking >= 0:
                    changes += (seen[cell] >= stamp) & (seen[cell] != stamp + state)
                    seen[cell] = stamp + state
            slot[0], slot[1], slot[2], last = task // count, target, size, size - 1
            found += changes <= slack
            while last >= 0 and chosen[last] == pooled - size + last:
                last -= 1
            fresh = last < 0
            if fresh:
                size += 1 if found == before else MOST_INPUTS
            else:
                start = chosen[last] + 1 - last
                for place in range(last, size):
                    chosen[place] = start + place
    return float(found)
