"""The order of a wide table's waves, where the columns are named by their years."""

import re
from collections.abc import Iterable, Sequence

from docause.base.errors import InputError
from docause.discovery.knowledge.rules import Knowledge, before_rules

_YEARS = range(1800, 2051)
_NUMBERED = re.compile(r"(?:x|y|fy|yr|year)?[ _.]?([0-9]{1,9})", re.IGNORECASE)
"""Behind any other stem, as in `sensor_2001`, a number may as well be a tag."""


def with_waves(known: Knowledge, names: Sequence[str], others: Iterable[str] = ()) -> Knowledge:
    """With columns such as `2010` or `year_2010` in that order, unless `known` disagrees.

    The numbers are taken for years only if all could be. `known` may also name `others`.
    """
    waves = {int(found[1]): name for name in names if (found := _NUMBERED.fullmatch(name))}
    if len(waves) < 2 or not all(year in _YEARS for year in waves):
        return known
    groups = [(waves[year],) for year in sorted(waves)]
    more = Knowledge((*known.rules, *before_rules(groups, "the years in their names")))
    try:
        more.constraints([*names, *others])
    except InputError:
        return known
    return more
