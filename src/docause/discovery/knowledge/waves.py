"""The order of a wide table's waves, such as `income_2010` and `income_2015`, from their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from docause.base.errors import InputError
from docause.discovery.knowledge.rules import Knowledge, before_rules

_YEARS = range(1800, 2051)
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)


def with_waves(known: Knowledge, names: Iterable[str], others: Iterable[str] = ()) -> Knowledge:
    """With columns whose names differ only by a year in that order, unless `known` disagrees.

    Numbers are taken for years only if all of a stem's could be, so those of genes are not. Nor
    are those of tags in capitals, such as `TI_2001`. `known` may also name `others`.
    """
    names, stems = list(names), defaultdict[tuple[str, str], dict[int, str]](dict)
    for name in names:
        if (parts := _LAST_NUMBER.fullmatch(name)) and not name.isupper():
            stems[parts[1], parts[3]][int(parts[2])] = name
    for waves in stems.values():
        if len(waves) > 1 and all(year in _YEARS for year in waves):
            groups = [(waves[year],) for year in sorted(waves)]
            more = Knowledge((*known.rules, *before_rules(groups, "the years in their names")))
            with suppress(InputError):
                more.constraints([*names, *others])
                known = more
    return known
