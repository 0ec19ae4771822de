"""The one way in which a later stage changes a learner's reasons, confidences and notes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from docause.discovery.confidence.support import Pair
from docause.discovery.result import Discovery

SORTS_LAST = "\U0010ffff"
"""Opens the name of a variable that is no column, so that the columns' indices stay put."""


class Sentences(Protocol):
    """A text for some pairs: a dictionary, or a value that words them on demand."""

    def get(self, pair: Pair, /) -> str | None: ...


@dataclass(frozen=True)
class Remark:
    """What one stage has to say, after the reasons so far or `instead` of them."""

    sentences: Sentences
    instead: bool = False


@dataclass(frozen=True)
class AmendedReasons:
    """A learner's own reasons, and the later stages' remarks in order."""

    learner: Callable[[str, str], str] | None
    remarks: tuple[Remark, ...] = ()

    def __call__(self, a: str, b: str) -> str:
        texts: list[str] = []
        for remark in reversed(self.remarks):
            if text := remark.sentences.get((a, b)):
                texts.append(text)
                if remark.instead:
                    break
        else:
            texts += [self.learner(a, b)] if self.learner else []
        return " ".join(reversed(texts)).replace(SORTS_LAST, "")


class _Overwritten(Mapping[Pair, float]):
    """Confidences with a few changed or, by None, taken away. There can be millions of others."""

    def __init__(self, base: Mapping[Pair, float], changes: Mapping[Pair, float | None]) -> None:
        self._base, self._changes = base, changes

    def __getitem__(self, pair: Pair) -> float:
        if (chance := (self._changes if pair in self._changes else self._base)[pair]) is None:
            raise KeyError(pair)
        return chance

    def __iter__(self) -> Iterator[Pair]:
        yield from (pair for pair in self._base if pair not in self._changes)
        yield from (pair for pair, chance in self._changes.items() if chance is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def amended(
    found: Discovery,
    *,
    instead: Sentences | None = None,
    said: Sentences | None = None,
    confidences: Mapping[Pair, float | None] | None = None,
    notes: Iterable[str] = (),
) -> Discovery:
    """The result with reasons replaced, then reasons added, confidences changed and more notes."""
    before = found.explain
    before = before if isinstance(before, AmendedReasons) else AmendedReasons(before)
    remarks = [Remark(own, own is instead) for own in (instead, said) if own is not None]
    return replace(
        found,
        explain=replace(before, remarks=(*before.remarks, *remarks)) if remarks else found.explain,
        confidences=_Overwritten(found.confidences, confidences)
        if confidences
        else found.confidences,
        notes=(*found.notes, *notes),
    )


def pair_of(names: tuple[str, ...], a: int, b: int) -> Pair:
    """Two nodes as the key of their reasons and their confidence."""
    return names[min(a, b)], names[max(a, b)]
