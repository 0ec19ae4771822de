"""Which spellings are one state, and the order that states are kept in."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

from docause.base.errors import InputError
from docause.base.names import natural_key

_SHORT_WORDS = frozenset({"no", "on", "ok", "up", "in", "hi", "lo", "ja", "si"})
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1+)+")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")
_RARE = 0.05


def ordered_states(states: Iterable[str]) -> tuple[str, ...]:
    """Numbers by size and then text by name, so that the order of the rows changes nothing."""

    def key(state: str) -> tuple[float, object]:
        return float(state) if _NUMBER.fullmatch(state) else float("inf"), natural_key(state)

    return tuple(sorted(set(states), key=key))


def are_numbers(states: Iterable[str]) -> bool:
    """Whether every state is a number in its plain spelling."""
    return all(_NUMBER.fullmatch(state) and not re.match(r"-?0\d", state) for state in states)


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each state typed in another letter case, the commonest spelling.

    Case carries meaning in genotypes (`AA`, `Aa`, `aa`) and other short codes, so those stay apart.
    A short code with a rare twin could be either, and is an error.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for state in sorted(counts, key=lambda state: (-counts[state], state)):
        groups[_folded(state)].append(state)
    changes = {}
    for folded, (usual, *others) in groups.items():
        if not others or _GENOTYPE.fullmatch(folded):
            continue
        if len(folded) > 2 or folded in _SHORT_WORDS:
            changes.update(dict.fromkeys(others, usual))
        elif counts[others[-1]] < _RARE * counts[usual]:
            raise RareTwinError(others[-1], usual)
    return changes


def _folded(state: str) -> str:
    """Without what typing varies: letter case, letter width, doubled spaces and a full stop."""
    return " ".join(unicodedata.normalize("NFKC", state).casefold().split()).removesuffix(".")


class RareTwinError(InputError):
    """A short code that may be a typing error for a much commoner one."""

    def __init__(self, rare: str, usual: str = "") -> None:
        super().__init__(
            f"{rare!r} is rare and differs from {usual!r} only in spelling; correct it, or name "
            "the column with --categorical to keep every spelling apart"
        )
        self.rare = rare
