"""Fitting the mechanisms that are regressions, and choosing a numeric variable's kind.

Terms come from forward selection. Kinds are compared by their likelihoods, less a penalty.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from docause.base.arrays import Floats
from docause.models.fitting.radial import radial_part
from docause.models.mechanisms import LinearGaussian, Values, values_of
from docause.models.noise_shapes import NoiseShape, NumericSupport
from docause.models.regressions import (
    AdditiveNoise,
    CategoricalParent,
    Count,
    Logistic,
    NumericParent,
    Predictor,
    negative_binomial,
)
from docause.stats.regression.bases import BasisTerm, Inputs, design, encoded, taken
from docause.stats.regression.forward_selection import (
    enough_rows,
    select_glm_terms,
    select_terms,
    spread_rows,
)
from docause.stats.regression.glm import Family, GlmFit, fit_glm, variances
from docause.stats.regression.least_squares import COLLINEAR, WeightedLeastSquares, gram_inverse
from docause.tables.table import Categorical, Column, Continuous

FEWEST_ROWS = 30
"""With fewer, no curve or shape could pay its penalty."""
_RIDGE = 0.1
"""On log odds and log means: a normal prior with a standard deviation of about 3."""
_LOCAL = {"hinge": 1, "bump": 1 / 3}
"""The splines that undersmooth, and the most terms with them as a share of sqrt(rows)."""
_SCREENED_ROWS = 10_000
_MOST_RADIAL_INPUTS = 5
_CALMEST = 0.05
"""The share of rows whose fitted noise is raised to that of the next."""


class FamilyInputs:
    """A family's rows, which have no missing cell, as the inputs of a regression."""

    def __init__(self, child: Column, parents: Sequence[Column]) -> None:
        numeric = [column for column in parents if isinstance(column, Continuous)]
        coded = [column for column in parents if isinstance(column, Categorical)]
        states = [(column.codes, len(column.states)) for column in coded]
        values = encoded([column.values for column in numeric], states, len(child))
        self.inputs = inputs = Inputs(values, [column.name for column in numeric])
        self.linear = inputs.linear()
        self.owners = inputs.names + [c.name for c in coded for _ in c.states[1:]]
        """The parent that each input comes from."""
        numbers = values[:, : len(numeric)]
        ranges = np.array([inputs.centres, inputs.scales, numbers.min(axis=0), numbers.max(axis=0)])
        self.fields: dict[str, Any] = {
            "variable": child.name,
            "numeric": tuple(map(NumericParent, inputs.names, *ranges.tolist())),
            "categorical": tuple(CategoricalParent(c.name, len(c.states)) for c in coded),
        }
        """Those that every kind of `Regression` has, but for its fit."""

    def fitted_fields(self) -> dict[str, Any]:
        """`fields`, and what tells where a fit to these rows holds."""
        matrix = design(self.inputs.values, self.linear)
        squares, axes = np.linalg.eigh(matrix.T @ matrix)
        ties = axes.T[squares <= COLLINEAR * squares.max()].tolist()
        return self.fields | {"counts": np.array(len(matrix)), "ties": tuple(map(tuple, ties))}

    def undersmoothed(self, terms: list[BasisTerm]) -> list[BasisTerm]:
        """The terms, and the local splines of each input that has a curve, as the rows allow.

        Selection stops while the bias is still about the size of the sampling error, so intervals
        from the chosen terms alone would be too narrow.
        """
        curved = {term.input for term in terms[len(self.linear) :] if term.times is None}
        splines = [term for term in self.inputs.splines(sorted(curved)) if term not in terms]
        for shape, share in _LOCAL.items():
            more = terms + [term for term in splines if term.shape == shape]
            terms = more if len(more) <= share * math.sqrt(len(self.inputs.values)) else terms
        return terms

    def mean_terms(self, target: Floats) -> list[BasisTerm]:
        """For least squares. A step can pass for a steep curve, and then errs by half its height on
        both sides. So it stays only if it beats the smooth terms by the price of its knot too."""
        values, rows = self.inputs.values, len(target)

        def chosen(smooth: Sequence[int]) -> list[BasisTerm]:
            splines = self.inputs.splines(smooth=smooth)
            return self.undersmoothed(select_terms(values, self.linear, splines, target))

        def cost(terms: list[BasisTerm]) -> float:
            left = WeightedLeastSquares(design(values, terms), target - target.mean()).residuals
            steps = len({term.number for term in terms if term.shape == "above"})
            return (
                rows * math.log(left @ left + 1e-300) + 2 * len(terms) + 2 * steps * math.log(rows)
            )

        terms = chosen(())
        if all(term.shape != "above" for term in terms):
            return terms
        return min(chosen(range(len(self.inputs.names))), terms, key=cost)

    def glm(self, family: Family, target: Floats) -> tuple[list[BasisTerm], Floats, GlmFit]:
        """The terms, which some rows choose, their design, and the fit to all rows."""
        values, splines = self.inputs.values, self.inputs.splines()
        order = target.argmax(axis=1).astype(float) if target.ndim > 1 else target
        some = spread_rows(values, order, enough_rows(len(values)))
        terms, (start, _) = select_glm_terms(
            family, taken(values, some), self.linear, splines, target[some], ridge=_RIDGE
        )
        terms = self.undersmoothed(terms)
        matrix = design(values, terms)
        ridge = np.append(1e-5, np.full(len(terms), _RIDGE))
        return terms, matrix, fit_glm(family, matrix, target, start=start, ridge=ridge)


def fit_logistic(child: Categorical, parents: Sequence[Column]) -> Logistic:
    """The states' coefficients err independently, which is exact for two or equally likely ones."""
    known, size = FamilyInputs(child, parents), len(child.states)
    terms, matrix, fit = known.glm("multinomial", np.eye(size).take(child.codes, axis=0))
    grams = np.array([(matrix.T * own) @ matrix for own in variances("multinomial", fit.means.T)])
    predictor = Predictor(
        tuple(terms), fit.coefficients.T, gram_inverse(grams, _RIDGE) * (1 - 1 / size)
    )
    return Logistic(**known.fitted_fields(), predictor=predictor, states=child.states)


def fit_numeric(
    child: Continuous, parents: Sequence[Column], lines: LinearGaussian | None
) -> LinearGaussian | AdditiveNoise | Count:
    """The `lines` unless the rows refute them, since they alone allow exact answers.

    So they pay only what their parameters gain by chance, and a rival pays log(rows) to start.
    """
    values, rows = values_of([child, *parents]), len(child)
    scores: dict[LinearGaussian | AdditiveNoise | Count, float] = {}
    if lines is not None:
        if rows < FEWEST_ROWS or not _shows_misfit(lines, values):
            return lines
        parameters = np.count_nonzero(~lines.unseen) * (len(lines.inputs) + 2)
        decimals = NumericSupport.of(child.values).decimals
        step = 1e-7 * child.values.std() if decimals is None else 10.0**-decimals
        plain = replace(lines, variances=np.maximum(lines.variances, step**2 / (2 * math.pi)))
        scores[lines] = plain.log_density(values).sum() - parameters / 2 + math.log(rows)
    for own in _rivals(child, parents):
        scores[own] = own.log_density(values).sum() - _penalty(own, rows)
    return max(scores, key=scores.__getitem__)


def _shows_misfit(lines: LinearGaussian, values: Values) -> bool:
    """Score tests of the residuals' shape, and of their mean and spread along the inputs.

    They are quick, and a false alarm costs only the time to fit the rivals.
    """
    some = {name: own[:: 1 + len(own) // _SCREENED_ROWS] for name, own in values.items()}
    (means, spreads), own = lines.moments(some), some[lines.variable]
    if np.max(spreads) <= 1e-20 * own.var():
        return False
    left = (own - means) / np.sqrt(np.maximum(spreads, 1e-20 * own.var()) + 1e-300)
    squares = left * left - 1
    hermite = (squares - 2) @ left / 6**0.5, (squares @ (squares - 4) - 2 * len(left)) / 24**0.5
    found = [np.array(hermite) / math.sqrt(len(left))]
    if lines.inputs:
        inputs = Inputs(np.array([some[name] for name in lines.inputs]).T, lines.inputs).values
        found.append((inputs.T * left) @ inputs / np.sqrt((inputs.T**2) @ inputs**2 + 1))
        for bins in (2 * inputs.T + 4).clip(0, 7).astype(np.intp):
            roots = np.sqrt(np.bincount(bins) + 1)
            found += [np.bincount(bins, left) / roots, np.bincount(bins, squares) / roots / 2**0.5]
    scores = np.concatenate(found, axis=None)
    return bool(np.abs(scores).max() > math.sqrt(2 * math.log(len(scores))) + 0.75)


def _rivals(child: Continuous, parents: Sequence[Column]) -> Iterator[AdditiveNoise | Count]:
    """Noise that adds, with one size or several; and if no value is negative, a log link."""
    known, target, support = (
        FamilyInputs(child, parents),
        child.values,
        NumericSupport.of(child.values),
    )
    fields, (mean, left) = known.fitted_fields(), _mean(known, target)
    sizes = np.abs(left) + 1e-12 * target.std() + 1e-100
    constant = FamilyInputs(child, [])
    for scale, scales in (_log_mean(own, sizes) for own in (constant, known)[: 1 + bool(parents)]):
        if scale.terms:  # on the log scale a curve plunges where the noise nearly vanishes
            low, high = np.log(np.quantile(scales, [_CALMEST, 1])).tolist()
            scale, scales = replace(scale, span=(low, high)), np.maximum(scales, math.exp(low))
        scaled = left / scales
        for shape in (NoiseShape.normal(scaled.std()), NoiseShape.of(scaled)):
            yield AdditiveNoise(
                **fields, support=support, predictor=mean, shape=shape, log_scale=scale
            )
    if target.min() >= 0 and target.max() > 0:
        mean, means = _log_mean(known, target)
        shape = NoiseShape.of(target / means - 1)
        unlimited = NumericSupport(0.0, None, support.decimals)
        yield AdditiveNoise(
            **fields, support=unlimited, predictor=mean, shape=shape, log_scale=None
        )
        if support.decimals == 0:
            yield Count(**fields, predictor=mean, dispersion=_dispersion(target, means))


def _mean(known: FamilyInputs, target: Floats) -> tuple[Predictor, Floats]:
    """By least squares, with the residuals. A radial part's prior counts in the covariance."""
    values, centred, radials = known.inputs.values, target - target.mean(), None
    terms = known.mean_terms(target)
    numeric, matrix = len(known.inputs.names), design(values, terms)
    if terms != known.linear and 1 < numeric <= _MOST_RADIAL_INPUTS:
        radials = radial_part(values, numeric, matrix, centred)
    mixing, ridge = np.eye(len(terms) + 1), None
    if radials is not None:
        added, whitening, columns = radials
        matrix = np.hstack([matrix, columns])
        ridge = np.append(np.full(len(mixing), 1e-6), np.ones(len(added)))
        mixing, terms = np.eye(len(ridge)), terms + added
        mixing[-len(added) :, -len(added) :] = whitening
    fit = WeightedLeastSquares(matrix, centred, ridge=ridge)
    freedom = len(mixing) if ridge is None else len(mixing) - ridge @ fit.inverse.diagonal()
    left = fit.residuals * math.sqrt(len(target) / max(len(target) - freedom, 1))
    influence = fit.influence()
    covariance = influence @ influence.T
    if ridge is not None:
        covariance += left.var() * (fit.inverse * (ridge == 1)) @ fit.inverse
    coefficients, reach = mixing @ fit.coefficients, np.ptp(target) / 2
    coefficients[0] += target.mean()
    span = float(target.min() - reach), float(target.max() + reach)
    covariances = (mixing @ covariance @ mixing.T)[None]
    curved = terms != known.linear
    return Predictor(tuple(terms), coefficients[None], covariances, span if curved else None), left


def _log_mean(known: FamilyInputs, target: Floats) -> tuple[Predictor, Floats]:
    """By Poisson quasi-likelihood, which is right for any noise, with the sandwich covariance."""
    unit = target.mean()
    terms, matrix, (coefficients, means) = known.glm("poisson", target / unit)
    influence = (
        gram_inverse((matrix.T * means) @ matrix, _RIDGE) @ matrix.T * (target / unit - means)
    )
    coefficients[0] += math.log(unit)
    span = (math.log(means.min() * unit + 1e-300) - 5, math.log(2 * means.max() * unit))
    covariances = (influence @ influence.T)[None]
    return Predictor(tuple(terms), coefficients[None], covariances, span), means * unit


def _dispersion(counts: Floats, means: Floats) -> float:
    """The likeliest, on a grid of logarithms that narrows in turn."""
    best, stride = -4.0, 1 + len(counts) // _SCREENED_ROWS
    for width in (9.0, 3.0, 1.0, 0.3):
        logs = best + np.linspace(-width, width, 7)
        fits = [negative_binomial(counts[::stride], means[::stride], d).sum() for d in np.exp(logs)]
        best = logs[np.argmax(fits)]
    return math.exp(best)


def _penalty(own: AdditiveNoise | Count, rows: int) -> float:
    """BIC for the terms that only selection adds, and AIC for the other parameters."""
    added = sum(term.shape not in _LOCAL for term in own.predictor.terms[own.width :])
    plain = len(own.predictor.terms) - added + 2
    if isinstance(own, AdditiveNoise):
        plain += len(own.shape.scores) - 2
        scaling = [term.shape in _LOCAL for term in own.log_scale.terms] if own.log_scale else []
        added, plain = added + scaling.count(False), plain + scaling.count(True)
    return plain + added * math.log(rows) / 2
