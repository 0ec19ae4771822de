import numpy as np
import pytest
from scipy import stats

from docause.stats.copula import departures, normal_scores
from tests.oracles.systems import table_of


def test_a_normal_score_is_the_mean_of_the_gaussian_over_its_share_of_the_ranks():
    values = np.array([5, 0, np.nan, 0, 0, 2, 5, 9, 0])
    edges = stats.norm.ppf(np.array([0, 4, 5, 7, 8]) / 8)
    means = dict(zip((0, 2, 5, 9), stats.truncnorm.mean(edges[:-1], edges[1:]), strict=True))
    assert normal_scores(values) == pytest.approx([means.get(v, v) for v in values], nan_ok=True)


@pytest.mark.parametrize("values", [[], [np.nan], [3.0], [3.0, 3.0, np.nan]])
def test_a_column_without_spread_scores_zero(values):
    assert not np.nan_to_num(normal_scores(np.array(values))).any()


def test_ties_drawn_apart_are_gaussian_and_keep_their_order():
    generator = np.random.default_rng(0)
    counts = generator.poisson(0.5, 5000).astype(float)
    drawn = normal_scores(counts, generator)
    assert stats.kstest(drawn, "norm").pvalue > 0.01
    assert (np.diff(counts[drawn.argsort()]) >= 0).all()


def test_departures_tell_lines_curves_and_spreads_apart():
    a, *noise = np.random.default_rng(1).normal(size=(5, 5000))
    line, cut = np.exp(a + noise[0]), np.maximum(a + noise[1], 0)
    found = departures(
        table_of(a=a, b=line, c=cut, d=abs(a) + noise[2], e=np.exp(a / 2) * noise[3])
    )
    assert found.line[0, 1] == pytest.approx(np.log(2) / 2, abs=0.02)
    assert (found.curve[0] > 0.005).tolist() == [False, False, False, True, False]
    assert found.spread_alone[0].tolist() == [False, False, False, False, True]
