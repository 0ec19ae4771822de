"""What a site says of its rows: its states, count tables, scores and test statistics."""

import math
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from docause.base.errors import InputError
from docause.base.names import in_order
from docause.sites.errors import RefusalError
from docause.sites.inside.local_data import LocalData
from docause.sites.protocol import messages, sum_messages
from docause.sites.protocol.messages import Variable
from docause.sites.protocol.wire import MAX_BATCH, MAX_CELLS, packed
from docause.tables.table import Categorical, Table

if TYPE_CHECKING:
    from docause.stats.independence.chi_squared import Statistic
    from docause.stats.protocols import Score

GRAIN = 64
"""Scores and statistics are rounded to one part in this, so that they add up in any order."""
MOST_SCORES = 5 * MAX_BATCH


class Summaries:
    """Answers about the named columns alone. Those in `counted` have no small cells to hide."""

    def __init__(self, data: LocalData, counted: Collection[str]) -> None:
        self._counted = counted
        self._data, self._table = data, data.table.select(data.public)
        self._places = {name: place for place, name in enumerate(data.public)}
        self._score, self._test = lru_cache(2)(self._made_score), lru_cache(2)(self._made_test)

    def variables(self) -> dict[str, Variable]:
        """Each named variable's states, unless they are too many, and counts if none is rare."""
        found = {}
        for column in self._table.columns:
            found[column.name] = Variable(states=None, counts=None)
            if isinstance(column, Categorical):
                counts = self._data.counts([column.name])
                common = counts >= self._data.least_rows
                common &= common.sum() <= self._data.most_states or column.name in self._counted
                found[column.name] = Variable(
                    states=[column.states[state] for state in np.flatnonzero(common)],
                    counts=counts.tolist() if common.all() else None,
                )
        return found

    def tabulate(self, request: messages.Tabulate) -> messages.Tallies:
        """Count tables, if each may leave."""
        tables, cells = [], 0
        for names in request.tables:
            axes, counts = self._data.cleared(names), self._data.counts(names)
            if (cells := cells + counts.size) > 100 * MAX_CELLS:
                raise RefusalError(f"that is more than {100 * MAX_CELLS:,} cells", status=413)
            tables.append(messages.Tally(axes=axes, counts=counts.ravel().tolist()))
        return messages.Tallies(tables=tables)

    def basis(self, _: sum_messages.Prepare) -> sum_messages.Basis:
        """What the scores and statistics rest on."""
        return sum_messages.Basis(is_altered=self._scored is not self._table, copies=self._copies)

    def rate(self, request: sum_messages.Rate) -> sum_messages.Scores:
        """The scores of families on this site's rows."""
        if sum(len(family.candidates) + 1 for family in request.families) > MOST_SCORES:
            raise RefusalError(f"that is more than {MOST_SCORES:,} scores", status=413)
        score, found = self._score(request.score), []
        for family in request.families:
            child, *parents = self._distinct([family.child, *family.parents])
            candidates = self._distinct([family.child, *family.candidates])[1:]
            found.append(score.family(child, parents))
            found += score.toggled(child, parents, candidates).tolist() if candidates else []
        rounded = [round(one * GRAIN) / GRAIN if math.isfinite(one) else None for one in found]
        return sum_messages.Scores(scores=rounded)

    def examine(self, request: sum_messages.Examine) -> sum_messages.Statistics:
        """The statistics of independence tests on this site's rows."""
        if len(set(map(len, request.questions))) > 1:
            raise RefusalError("the questions differ in length", status=422)
        questions = np.array([self._distinct(names) for names in request.questions], np.intp)
        found = np.rint(self._test(request.test)(questions) * GRAIN) / GRAIN
        return sum_messages.Statistics(statistics=list(map(tuple, found.tolist())))

    def _distinct(self, names: list[str]) -> list[int]:
        return [self._places[name] for name in self._data.distinct(names)]

    @cached_property
    def _copies(self) -> list[tuple[str, str]]:
        from docause.stats.deterministic.lookups import Lookups

        coded = [c.name for c in self._table.columns if isinstance(c, Categorical)]
        if len(coded) < 2:
            return []
        found = Lookups(self._table.select(coded)).tables(
            np.tri(len(coded), k=-1, dtype=bool), 1, 1
        )
        return [(one.by[0], one.variable) for one in found if one.kind == "copy"]

    @cached_property
    def _scored(self) -> Table:
        """The rows behind every score and statistic."""
        from docause.sites.inside.synthetic_rows import scored_rows
        from docause.stats.deterministic.equations import find_equations

        rows = scored_rows(self._table, self._data.least_rows, self._counted)
        if equations := find_equations(rows, thorough=True):
            raise RefusalError(
                f"an equation ties its columns {', '.join(in_order(equations[0].members))}, which "
                "would give false edges; start every site without naming the one that is computed"
            )
        return rows

    def _suited(self, name: str | None) -> str | None:
        """The score or test that was asked for, or else one that sees curves if there are any."""
        from docause.stats.shapes import is_gaussian

        return name or (None if is_gaussian(self._scored) else "nonlinear")

    def _made_score(self, name: str | None) -> "Score":
        from docause.stats.scores.scores import make_score

        try:
            return make_score(self._scored, self._suited(name), edge_penalty=0)
        except InputError as error:
            raise RefusalError("that score doesn't suit its columns", private=str(error)) from None

    def _made_test(self, name: str | None) -> "Statistic":
        from docause.stats.independence.independence import make_test

        try:
            return make_test(self._scored, self._suited(name)).statistic
        except InputError as error:
            raise RefusalError("that test doesn't suit its columns", private=str(error)) from None


def joint_counts(table: Table) -> messages.Joint:
    """The count table over all of these categorical columns, with no cell withheld."""
    columns = [column for column in table.columns if isinstance(column, Categorical)]
    cells, counts = np.unique([column.codes for column in columns], axis=1, return_counts=True)
    return messages.Joint(
        axes=[
            messages.TableAxis(name=column.name, states=list(column.states)) for column in columns
        ],
        cells=packed(cells.T, "<i2"),
        counts=counts.tolist(),
    )
