"""The parents that a compiled score is asked about, for scores that judge each family afresh."""

from docause.base.arrays import Integers
from docause.native.kernel import routine

UNCHANGED = -1
"""The candidate that stands for the family itself."""


@routine
def toggle(parents: Integers, size: int, candidate: int, ranks: Integers, out: Integers) -> int:
    """Write the parents by rank, with `candidate` added or else removed, and return how many."""
    made = 0
    for number in range(size + 1):
        parent = parents[number] if number < size else candidate
        if parent != candidate or (number == made == size and candidate != UNCHANGED):
            spot, made = made, made + 1
            while spot and ranks[out[spot - 1]] > ranks[parent]:
                out[spot], spot = out[spot - 1], spot - 1
            out[spot] = parent
    return made
