"""Regressions against a general-purpose optimiser, refits and simulators' truths."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.forward_selection import select_glm_terms, select_terms
from docause.stats.regression.glm import fit_glm, predicted
from docause.stats.regression.least_squares import WeightedLeastSquares, solve_gram


def rows(count, seed=0):
    generator = np.random.default_rng(seed)
    matrix = np.column_stack([np.ones(count), generator.normal(size=(count, 3))])
    return generator, matrix, generator.uniform(0.5, 2, count)


def test_least_squares_ignores_scales_and_repeated_columns():
    generator, matrix, weights = rows(50)
    target, roots = generator.normal(size=50), np.sqrt(weights)
    best = np.linalg.lstsq(matrix * roots[:, None], target * roots)[0]
    odd = np.column_stack([matrix * [1, 1e8, 1e-8, 1], matrix[:, 1], np.zeros(50)])
    assert WeightedLeastSquares(odd, target, weights).residuals == pytest.approx(
        target - matrix @ best
    )


def test_a_stack_of_gram_matrices_with_and_without_a_ridge():
    generator = np.random.default_rng(0)
    matrices, targets = generator.normal(size=(3, 20, 4)), generator.normal(size=(3, 20))
    grams, moments = matrices.mT @ matrices, np.einsum("srk,sr->sk", matrices, targets)
    for ridge in (None, 2.0):
        prior = np.sqrt(ridge or 0) * np.eye(4)
        expected = [
            np.linalg.lstsq(np.vstack([matrix, prior]), np.append(target, np.zeros(4)))[0]
            for matrix, target in zip(matrices, targets, strict=True)
        ]
        assert solve_gram(grams, moments, ridge) == pytest.approx(np.array(expected))


def test_leave_one_out_residuals_are_those_of_refits():
    generator, matrix, weights = rows(15)
    target = generator.normal(size=15)
    found = WeightedLeastSquares(matrix, target, weights).loo_residuals
    for row, others in enumerate(~np.eye(15, dtype=bool)):
        refit = WeightedLeastSquares(matrix[others], target[others], weights[others])
        assert found[row] == pytest.approx(target[row] - matrix[row] @ refit.coefficients)


@pytest.mark.parametrize("family", ["logistic", "poisson", "multinomial"])
def test_irls_finds_the_greatest_likelihood(family):
    generator, matrix, weights = rows(400)
    truth = matrix @ generator.normal(size=(4, 5))
    target, likelihood, mean = {
        "logistic": (
            generator.binomial(1, expit(truth[:, 0])),
            lambda y, eta: y * log_expit(eta) + (1 - y) * log_expit(-eta),
            expit,
        ),
        "poisson": (
            generator.poisson(np.exp(truth[:, 0])),
            lambda y, eta: y * eta - np.exp(eta),
            np.exp,
        ),
        "multinomial": (
            generator.multinomial(1, softmax(truth, axis=1)),
            lambda y, eta: (y * log_softmax(eta, axis=1)).sum(axis=1),
            lambda eta: softmax(eta, axis=1),
        ),
    }[family]
    found = fit_glm(family, matrix, target, weights, ridge=0.5)

    def loss(flat):
        predictors = matrix @ flat.reshape(found.coefficients.shape)
        return flat @ flat / 4 - weights @ likelihood(target, predictors)

    best = minimize(loss, np.zeros(found.coefficients.size)).x.reshape(found.coefficients.shape)
    assert found.means == pytest.approx(mean(matrix @ best), rel=1e-2, abs=1e-3)
    assert predicted(family, matrix, found.coefficients) == pytest.approx(found.means)


def test_states_that_a_column_separates_get_finite_coefficients():
    _, matrix, _ = rows(200)
    states = np.eye(3)[np.digitize(matrix[:, 1], [-0.5, 0.5])]
    found = fit_glm("multinomial", matrix, states)
    assert np.isfinite(found.coefficients).all()
    assert found.means.argmax(axis=1).tolist() == states.argmax(axis=1).tolist()


def test_selection_finds_curves_and_interactions_and_nothing_in_noise():
    generator = np.random.default_rng(1)
    x, new = generator.uniform(-2, 2, (2, 3000, 4))

    def truth(x):
        return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]

    inputs = Inputs(x.copy(), list("abcd"))
    offered = inputs.values, inputs.linear(), inputs.splines(range(4))
    noise, scaled = generator.normal(size=3000), (new - inputs.centres) / inputs.scales
    terms = select_terms(*offered, truth(x) + noise)
    fit = WeightedLeastSquares(design(inputs.values, terms), truth(x) + noise)
    assert np.std(design(scaled, terms) @ fit.coefficients - truth(new)) < 0.15
    assert len(select_terms(*offered, noise)) == 4
    states = np.eye(2)[1 * (generator.random(3000) < expit(truth(x)))]
    terms, fit = select_glm_terms("multinomial", *offered, states)
    chances = predicted("multinomial", design(scaled, terms), fit.coefficients)
    assert np.abs(chances[:, 1] - expit(truth(new))).mean() < 0.05
    states = np.eye(3)[generator.integers(3, size=3000)]
    assert len(select_glm_terms("multinomial", *offered, states)[0]) == 4


def test_a_small_ridge_still_parts_large_columns_that_repeat_each_other():
    x = 1e8 * np.random.default_rng(0).normal(size=200)
    fit = WeightedLeastSquares(np.column_stack([x, x]), 3 * x, ridge=1e-6)
    assert fit.coefficients.sum() == pytest.approx(3, rel=0.02)
