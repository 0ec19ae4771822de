"""Routines run as Python on ordinary arrays, and the same when compiled."""

import numpy as np
import pytest

from docause.base.arrays import Integers
from docause.native.cholesky import extend, line_of, project
from docause.native.dialect import list_bits
from docause.native.entries import Entry


def test_the_factor_leaves_what_least_squares_does_despite_a_dependent_variable():
    a, b, y = np.random.default_rng(0).normal(size=(3, 50))
    terms = np.array([a, b, a - b, y])
    products, factor, left = terms @ terms.T, np.empty(10), []
    for place in range(4):
        line_of(factor, place)[: place + 1] = products[place, : place + 1]
        left.append(extend(factor, place, 1e-9))
    (wanted,) = np.linalg.lstsq(terms[:2].T, y)[1]
    assert left[2:] == pytest.approx([0, wanted], abs=1e-9)
    assert y @ y - project(factor, 3, products[3].copy()) == pytest.approx(wanted)


@Entry
def listed(bits: Integers, out: Integers) -> float:
    return float(list_bits(bits, 2, out))


@pytest.mark.parametrize("lister", [lambda bits, out: list_bits(bits, 2, out), listed])
def test_bits_are_listed_across_words(lister):
    out = np.zeros(4, np.int64)
    assert lister(np.array([0b1001, 1 << 62 | 1]), out) == 4
    assert out.tolist() == [0, 3, 64, 126]
