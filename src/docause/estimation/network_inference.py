"""Answers by a network's own inference, with an interval from draws of its parameters."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.estimation.evaluation import BoundedCells
from docause.estimation.question import (
    MAX_MODELLED_ROWS,
    EffectEstimate,
    QueryPart,
    Question,
    combined,
)
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.models.factors import Factor
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network
from docause.models.regressions import Regression
from docause.models.results import ImpossibleError, Mixture, Unknown
from docause.models.unseen import NEGLIGIBLE
from docause.stats.intervals import critical_value

_NETWORK_DRAWS = 150
_BATCHES = 20
_FEW_SETTINGS = 30


def by_inference(question: Question, network: Network, seed: int) -> EffectEstimate:
    """Ask the network itself, and ask draws of it for the interval."""
    fitted = any(own.counts is not None for own in network.mechanisms.values())
    if fitted:
        question.check_size(MAX_MODELLED_ROWS)
    low, high, variance = _sampled_bounds(question, network, seed)
    if np.isnan(low).all():
        conditions = ", ".join(str(m) for term in question.query.terms for m in term.given)
        raise InputError(f"the condition {conditions} has probability zero in this network")
    unknown, critical = high > low, critical_value(question.confidence)
    margin = critical * np.sqrt(variance)
    if fitted:
        generator = np.random.default_rng(seed)
        draws = [_bounds(question, _drawn(network, generator))[0] for _ in range(_NETWORK_DRAWS)]
        margin = critical * np.sqrt(np.var(draws, axis=0) + np.nan_to_num(variance))
    if question.query.ratio and np.isinf(high - low).any():
        return question.unknown()
    notes = ["rows whose conditions have probability zero are left out"] * int(np.isnan(low).any())
    if unknown.any():
        notes.append("the answer leans on values of parents that the fitted rows did not show")
    value = np.where(unknown, np.nan, low)
    estimate = EffectEstimate(value, low, high, low - margin, high + margin, notes=tuple(notes))
    assumed = ["each continuous variable is linear in its causes, with normal noise"]
    if network.regressions:
        assumed = ["each variable's regression on its causes is right"]
    return estimate.clipped(*question.limits()).remarked(assumed * (not _is_categorical(network)))


def _is_categorical(network: Network) -> bool:
    return not (network.lines or network.regressions)


def _sampled_bounds(question: Question, network: Network, seed: int) -> tuple[Floats, ...]:
    """The bounds, and the variance that sampling adds (by batch means), or NaN if it is exact."""
    if not network.regressions:
        return *_bounds(question, network), np.full(question.size, np.nan)
    mechanisms, size = network.mechanisms.values(), 2 * network.draws // _BATCHES
    batches = (Network(mechanisms, draws=size, seed=seed * _BATCHES + b) for b in range(_BATCHES))
    lows, highs = np.stack([_bounds(question, batch) for batch in batches], axis=1)
    with np.errstate(invalid="ignore"):  # an unknown mean has infinite bounds
        return lows.mean(axis=0), highs.mean(axis=0), lows.var(axis=0, ddof=1) / _BATCHES


def _bounds(question: Question, network: Network) -> Floats:
    """The least and the most for each row, which are NaN if its conditions are impossible."""
    terms = [_NetworkTerm(question, part, network).bounds() for part in question.parts]
    if question.query.ratio and (terms[1] == 0).all(axis=0).any():
        raise question.zero_denominator()
    return combined(question.query, terms)


class _NetworkTerm:
    """One term, put to the network once for each way to set its causes.

    Where nothing can be unknown, the other variables without a value share one joint. So do causes
    with many settings, once they are set at random.
    """

    def __init__(self, question: Question, part: QueryPart, network: Network) -> None:
        self.question, self.part, self.network = question, part, network
        estimand = part.estimand
        ranging = estimand.variables & ~node_set([*part.fixed, *part.doses])
        several = estimand.outcomes.bit_count() > 1
        self.outcomes = estimand.outcomes & ranging if several else estimand.outcomes
        """Those in the joint. The others are evidence, whose chance is a factor."""
        plain = self.outcomes == estimand.outcomes and _is_categorical(network)
        self.conditions = estimand.given & ranging if plain else 0
        if plain and math.prod(self._shape([*members(estimand.causes & ranging)])) > _FEW_SETTINGS:
            self.conditions |= estimand.causes & ranging
            self.network = network.intervened(
                dict.fromkeys(question.graph.names(estimand.causes & ranging))
            )
        self.looped = ranging & ~self.outcomes & ~self.conditions

    def bounds(self) -> Floats:
        """The two bounds of each row of the answer."""
        question, looped = self.question, list(members(self.looped))
        axes = [*looped, *members(self.conditions)]
        if not self.part.mean:
            axes += [node for node in members(self.outcomes) if node not in self.part.fixed]
        found = np.full((*self._shape(axes), 2), np.nan)
        for states in np.ndindex(found.shape[: len(looped)]):
            with suppress(ImpossibleError):
                found[states] = self._asked(dict(zip(looped, states, strict=True)))
        values = Factor((*axes, -1), found).aligned((-1, *question.ranging))
        return np.broadcast_to(values, (2, *question.shape)).reshape(2, -1)

    def _asked(self, at: Mapping[int, int]) -> Floats:
        """The bounds along a last axis, after those of the conditions and the ranging outcomes."""
        part, network, names = self.part, self.network, self.question.graph.names
        do = self._assigned(part.estimand.causes & ~self.conditions, at)
        given = self._assigned(part.estimand.given & ~self.conditions, at)
        if part.outcome not in self.question.states:
            return self._of_mixture(network.marginal(names(self.outcomes)[0], given, do=do))
        inner, chance = [*members(self.conditions), *members(self.outcomes)], 1.0
        if events := self._assigned(part.estimand.outcomes & ~self.outcomes, at):
            if (before := network.log_probability(given, do=do)) == -math.inf:
                raise ImpossibleError
            given |= events
            chance = math.exp(network.log_probability(given, do=do) - before)
            if not chance > 0 or not inner:
                return np.array([0.0, 1.0] if math.isnan(chance) else [chance, chance])
        joint = network.joint(names(self.conditions) + names(self.outcomes), given, do=do)
        lows = [one.bounds[0] if isinstance(one, Unknown) else one for one in joint.values()]
        return chance * self._of_chances(np.reshape(lows, self._shape(inner)))

    def _of_chances(self, lows: Floats) -> Floats:
        part, (least, most) = self.part, self.part.limits()
        missing = 1 - lows.sum() if lows.sum() < 1 - NEGLIGIBLE else 0.0
        if self.conditions:
            totals = lows.sum(axis=tuple(range(-self.outcomes.bit_count(), 0)), keepdims=True)
            lows = lows / np.where(totals > 0, totals, np.nan)
        if part.scores is not None:
            lows = lows @ part.scores
        elif part.estimand.outcomes == self.outcomes and part.outcome in part.fixed:
            lows = lows[..., part.fixed[part.outcome]]
        return np.stack([lows + least * missing, lows + most * missing], axis=-1)

    def _of_mixture(self, law: Mixture | Unknown) -> Floats:
        threshold = self.part.threshold
        if isinstance(law, Unknown):
            return np.array(self.part.limits())
        if threshold is None:
            return np.full(2, law.mean)
        if not law.variances.any():
            return np.full(2, law.weights @ threshold.passes(law.means))
        away = np.abs(law.means - float(threshold.value or ""))
        spreads = np.sqrt(2 * law.variances)
        across = [math.erfc(a / s) / 2 if s else 0.0 for a, s in zip(away, spreads, strict=True)]
        return np.full(2, law.weights @ np.abs(threshold.passes(law.means) - np.array(across)))

    def _shape(self, nodes: list[int]) -> list[int]:
        return [len(self.question.states[node]) for node in nodes]

    def _assigned(self, nodes: NodeSet, at: Mapping[int, int]) -> dict[str, object]:
        question, doses, states = self.question, self.part.doses, {**at, **self.part.fixed}
        return {
            question.graph.nodes[n]: doses[n] if n in doses else question.states[n][states[n]]
            for n in members(nodes)
        }


def _drawn(network: Network, generator: np.random.Generator) -> Network:
    """Any sampling in it uses the same random numbers each time, so that few are enough."""
    drawn = [drawn_mechanism(network.mechanisms[v], generator) for v in network.graph.nodes]
    return Network(drawn, draws=network.draws // 50)


def drawn_mechanism(own: Mechanism, generator: np.random.Generator) -> Mechanism:
    """A fitted mechanism with its parameters drawn from their sampling error."""
    if own.counts is None:
        return own
    if isinstance(own, ConditionalTable):
        cells = BoundedCells(tuple(range(own.counts.ndim)), 1, own.normalised, own.support)
        return replace(own, probabilities=cells.drawn(1, generator)[..., 0], counts=None)
    if isinstance(own, Regression):
        return own.redrawn(generator)
    assert isinstance(own, LinearGaussian)
    assert own.scatter is not None
    assert own.centres is not None
    freedom = np.maximum(own.counts - len(own.inputs) - 1, 1)
    drawn = own.variances * freedom / generator.chisquare(freedom)
    scale = np.sqrt(np.where(own.unseen, 0, drawn))
    roots = np.linalg.cholesky(
        np.where(own.unseen[..., None, None], np.eye(len(own.inputs)), own.scatter)
    )
    noise = generator.standard_normal((*own.weights.shape, 1))
    tilt = np.linalg.solve(roots.mT, noise)[..., 0] * scale[..., None]
    lift = scale * generator.standard_normal(scale.shape) / np.sqrt(np.maximum(own.counts, 1))
    intercepts = own.intercepts + lift - (tilt * own.centres).sum(axis=-1)
    variances = np.where(own.unseen, own.variances, drawn)
    return LinearGaussian(
        own.variable, own.switches, own.inputs, intercepts, own.weights + tilt, variances
    )
