"""A mapping that is worked out when it is first read. A bootstrap's resamples never read theirs."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LazyMapping(Mapping[Key, Value]):
    """What `work_out` returns."""

    def __init__(self, work_out: Callable[[], Mapping[Key, Value]]) -> None:
        self._work_out = work_out

    def __getitem__(self, key: Key) -> Value:
        return self._all[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @cached_property
    def _all(self) -> Mapping[Key, Value]:
        return self._work_out()
