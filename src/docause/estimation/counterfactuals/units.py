"""A counterfactual for each of some units, or their average, with intervals.

The intervals come from draws of the mechanisms' parameters, with the abduction done anew for each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.threads import tracked
from docause.estimation.answer import Reason
from docause.estimation.counterfactuals.abduction import MAX_BRANCHES, Particles, Worlds
from docause.estimation.counterfactuals.mentions import known_limits, limits_of, value_of
from docause.estimation.counterfactuals.residuals import NoiseCheck, checked
from docause.estimation.counterfactuals.structural import StructuralModel
from docause.estimation.network_inference import drawn_mechanism
from docause.estimation.positivity import FEW_UNITS
from docause.estimation.question import EffectEstimate, combined
from docause.graphs.nodesets import reach
from docause.identification.query import Query, Term
from docause.models.mechanisms import Mechanism, Values, values_of
from docause.models.queries.gaussian import alike_rows
from docause.stats.intervals import Clusters, critical_value, lower_limit, upper_limit
from docause.tables.table import Table

_BATCHES = 8
_EFFORT = 1 << 17
"""The branches of all units in one batch, where that leaves each unit enough draws."""

_MOST_DRAWS, _FEWEST_DRAWS = 12_000, 32
_DRAWS_OF_NOISE = 128
"""Where nothing is unknown but the noise within a rounded or censored number."""

_AT_ONCE = 1 << 20
_REFITS = 32, 400
"""The fewest and the most draws of the parameters."""


class _Group(NamedTuple):
    """Units that show the same variables, in one term."""

    term: int
    units: Integers
    cells: Values
    worlds: Worlds


class UnitEstimator:
    """A query in which every variable has a value, for the rows of a table."""

    def __init__(
        self, model: StructuralModel, query: Query, units: Table, *, averaged: bool, seed: int
    ) -> None:
        self.model, self.query, self.units = model, query, units
        self.averaged, self.seed = averaged, seed
        self.groups = [one for at, term in enumerate(query.terms) for one in self._split(at, term)]
        names = sorted({name for group in self.groups for name in group.worlds.modelled})
        self.mechanisms = {name: model.mechanism(name) for name in tracked(names)}
        self.in_both = sorted({name for group in self.groups for name in group.worlds.in_both})
        self.inferred = {v for g in self.groups for v in g.worlds.actual - g.worlds.shown}
        self.inferred -= {one.variable for term in query.terms for one in term.outcomes}
        self.draws = [self._draws(group) for group in self.groups]

    @cached_property
    def checks(self) -> dict[str, NoiseCheck]:
        """Of the mechanisms that were fitted here."""
        if (sample := self.model.sample) is None:
            return {}
        names = self.in_both if sample.clusters is None else self.mechanisms
        later = {name for group in self.groups for name in group.worlds.changed}
        return {name: checked(self.mechanisms[name], sample, later) for name in names}

    def estimate(self, confidence: float, clusters: Clusters | None = None) -> EffectEstimate:
        """One row for each unit, or one for them all. Impossible facts give NaN bounds."""
        ends, error = self._pooled()
        (least, most), (low, high) = self._combined(ends), self._combined(ends[:, 2:])
        anything = known_limits(self.query, self.model.states)
        agree = np.isclose(least, most, rtol=1e-9, atol=1e-7) & np.isfinite(least)
        low, high = np.where(agree & (ends[:, 4] == 0).all(axis=0), least, [low, high])
        margins = np.tile(critical_value(confidence, _BATCHES - 1) * error, (2, 1))
        if self.averaged or any(own.counts is not None for own in self.mechanisms.values()):
            lows, highs = self._refitted(np.array([least, most]), clusters)
            below = least - lower_limit(least, lows, confidence)
            above = upper_limit(most, highs, confidence) - most
            margins = np.hypot(margins, np.nan_to_num([below, above]))
            error = np.hypot(error, lows.std(axis=-1))
        else:
            margins[:, error <= 1e-12 * np.abs(least)] = np.nan
        # The middle serves for a number's mean, while its bounds are within the sampling error.
        unbounded = any(np.isinf(limits_of(t, self.model.states)[0]) for t in self.query.terms)
        with np.errstate(invalid="ignore"):
            value = np.where(agree | unbounded, (least + most) / 2, np.nan)
        numbers = np.array([value, low, high, low - margins[0], high + margins[1]])
        numbers[:, (ends[:, 4] > FEW_UNITS).any(axis=0) & unbounded] = anything[:, None]
        estimate = EffectEstimate.judged(*numbers).clipped(*anything[1:3])
        reason: Reason = "hidden cause" if (most > least + 1e-7).any() else "overlap"
        return estimate.traced(standard_errors=error).because(reason)

    def _pooled(self) -> tuple[Floats, Floats]:
        """[term, end, unit], and the standard error that drawing adds to the answer."""
        count = _BATCHES if max(self.draws, default=1) > 1 else 1
        runs = np.array([self._run(self.mechanisms, {}, at) for at in tracked(range(count))])
        ends, logs = runs[:, :, :-1], np.nan_to_num(runs[:, :, -1:], nan=-1e300)
        shares = np.exp(logs - logs.max(axis=0))
        shares /= shares.sum(axis=0)
        pooled = np.where(shares > 0, shares * ends, 0).sum(axis=0)
        ends = np.where(np.isnan(ends), pooled, ends)
        weights = np.ones(len(self.units))
        answers = np.array([self._combined(self._mean(e, weights)) for e in ends])
        with np.errstate(invalid="ignore"):
            variances = np.nan_to_num(answers.var(axis=0, ddof=int(count > 1))).max(axis=0)
        variances *= self._mean(np.square(shares).sum(axis=0), weights).max(axis=0)[0]
        return self._mean(pooled, weights), np.sqrt(variances)

    def _refitted(self, centre: Floats, clusters: Clusters | None) -> Floats:
        """[end, unit, draw]: the bounds under draws of the parameters and the units' weights."""
        generator, rows = np.random.default_rng(self.seed), len(self.units)
        work = sum(
            len(group.units) * group.worlds.enumerated[1] * max(draws // 4, 1)
            for group, draws in zip(self.groups, self.draws, strict=True)
        )

        def answer(mechanisms: Mapping[str, Mechanism], errors: Values, weights: Floats) -> Floats:
            ends = self._run(mechanisms, errors, 0, fewer=4)
            return self._combined(self._mean(ends, weights))

        def drawn() -> Floats:
            mechanisms = {v: drawn_mechanism(own, generator) for v, own in self.mechanisms.items()}
            sizes = {name: self.checks.get(name, NoiseCheck()).error for name in self.in_both}
            errors = {v: generator.standard_normal(2) * [own, 1] for v, own in sizes.items()}
            weights = generator.standard_exponential(rows if self.averaged else 0)
            return answer(mechanisms, errors, weights if clusters is None else weights[clusters])

        count = int(np.clip(_EFFORT // (work + 300 * len(self.mechanisms) + 1), *_REFITS))
        draws = np.stack([drawn() for _ in tracked(range(count))], axis=-1)
        effect = max([1, *(check.design_effect for check in self.checks.values())])
        with np.errstate(invalid="ignore"):
            moves = draws - answer(self.mechanisms, {}, np.ones(rows))[..., None]
            moves = np.nan_to_num(moves, posinf=1e100, neginf=-1e100)
            return np.asarray(np.nan_to_num(centre)[..., None] + moves * effect**0.5)

    def _run(
        self, mechanisms: Mapping[str, Mechanism], errors: Values, batch: int, fewer: int = 1
    ) -> Floats:
        found = np.full((len(self.query.terms), 6, len(self.units)), np.nan)
        for group, draws in zip(self.groups, self.draws, strict=True):
            draws = max(draws // fewer, 1)
            size = max(_AT_ONCE // (draws * group.worlds.enumerated[1]), 1)
            for start in range(0, len(group.units), size):
                part = slice(start, start + size)
                cells = {name: own[part] for name, own in group.cells.items()}
                units, seed = group.units[part], [self.seed, batch, start * self.averaged]
                particles = Particles(group.worlds, cells, len(units), draws, seed, self.averaged)
                found[group.term][:, units] = particles.run(mechanisms, errors)
        return found

    def _combined(self, ends: Floats) -> Floats:
        return combined(self.query, [*ends[:, :2]])

    def _mean(self, ends: Floats, weights: Floats) -> Floats:
        if not self.averaged:
            return ends
        total = (~np.isnan(ends) @ weights)[..., None]
        return np.asarray(
            (np.nan_to_num(ends) @ weights)[..., None] / np.where(total, total, np.nan)
        )

    def _split(self, place: int, term: Term) -> Iterator[_Group]:
        """Conditions that the intervention can't change are facts, and values are cells."""
        dag, states, count = self.model.dag, self.model.states, len(self.units)
        later = dag.names(reach(dag.node_set([m.variable for m in term.do]), dag.links.children))
        facts = term.among + tuple(one for one in term.given if one.variable not in later)
        term = replace(term, given=tuple(m for m in term.given if m.variable in later), among=facts)
        cells = values_of(self.units.columns)
        absent = {column.name: column.missing for column in self.units.columns}
        for fact in (fact for fact in facts if fact.sign == "="):
            name, value = fact.variable, value_of(fact, states)
            cells[name] = np.where(
                absent.get(name, np.ones(count, bool)), value, cells.get(name, 0)
            )
            absent[name] = np.zeros(count, bool)
        strange = [own >= len(states[name]) for name, own in cells.items() if name in states]
        usable = np.flatnonzero(~np.any([np.zeros(count, bool), *strange], axis=0))
        room = int(np.clip(8 * _EFFORT // count, 64, MAX_BRANCHES))
        for units in alike_rows(np.array([np.zeros(count), *absent.values()], np.int8), usable):
            shown = {name: own[units] for name, own in cells.items() if not absent[name][units[0]]}
            worlds = Worlds(dag, self.model.natural, states, term, frozenset(shown), room)
            yield _Group(place, units, shown, worlds)

    def _draws(self, group: _Group) -> int:
        if not group.worlds.draws_anything(self.mechanisms, group.cells):
            return 1
        width = group.worlds.enumerated[1]
        fewest = 2 if self.averaged else max(_FEWEST_DRAWS // width, 8)
        effort = _EFFORT // (4 if self.averaged else 1) // (len(self.units) * width)
        return int(np.clip(effort, fewest, _MOST_DRAWS if group.worlds.drawn else _DRAWS_OF_NOISE))
