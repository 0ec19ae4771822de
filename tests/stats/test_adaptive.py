import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from docause.discovery.order_search.search import search_orders
from docause.graphs.graph import Graph
from docause.stats.counts import Counts
from docause.stats.scores.scores import make_score
from docause.tables.combining import concat
from docause.tables.table import Categorical, Regime, Table
from tests.oracles.simulated import simulate


def table_of(codes):
    return Table.of(
        [
            Categorical(f"V{place}", tuple(map(str, range(own.max() + 1))), own.astype("i2"))
            for place, own in enumerate(np.array(codes, int))
        ]
    )


def additive_table(rows, parents, weight, seed=0):
    generator = np.random.default_rng(seed)
    causes = generator.integers(0, 2, (parents, rows))
    return table_of([weight * (causes - 0.5).sum(0) > generator.logistic(size=rows), *causes])


def test_the_score_averages_over_its_priors():
    generator = np.random.default_rng(0)
    cause = generator.integers(0, 4, 2000)
    table = table_of([(cause + generator.geometric(0.8, 2000)) % 3, cause])
    lines = Counts(table).table([1, 0])
    centre = 3 * (lines.sum(0) + 0.5) / (lines.sum() + 1.5)
    priors = [np.full(3, weight) for weight in (0.02, 0.12, 0.45, 1.5)]
    priors += [centre * weight for weight in (0.5, 2.5, 10, 40)]
    fits = [
        (gammaln(lines + prior) - gammaln(prior)).sum()
        - (gammaln(lines.sum(1) + prior.sum()) - gammaln(prior.sum())).sum()
        - (place > 3) * math.log(1 + 1 / (3 / 2000 + 3 / (4 * prior.sum())))
        for place, prior in enumerate(priors)
    ]
    expected = logsumexp([*fits, -2000 * math.log(3)]) - math.log(9)
    assert make_score(table, edge_penalty=0).family(0, [1]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("effort", [0, 2])
@pytest.mark.parametrize(("states", "rows"), [(4, 60), (10, 1000), (40, 1500)])
def test_unrelated_even_columns_get_no_edges_from_sparse_tables(states, rows, effort):
    score = make_score(table_of(np.random.default_rng(0).integers(0, states, (6, rows))))
    assert not any(search_orders(score, effort=effort, samples=0, jobs=1).parents)


def test_the_rough_score_never_prefers_a_table_with_more_cells_than_rows():
    table = table_of(np.random.default_rng(0).integers(0, 4, (9, 400)))
    plain, rough = (
        make_score(table, "qnml", edge_penalty=0),
        make_score(table, edge_penalty=0).rough,
    )
    assert rough.family(0, [1, 2]) == plain.family(0, [1, 2])
    assert plain.family(0, range(1, 8)) > plain.family(0, []) > rough.family(0, range(1, 8))


def test_an_additive_family_is_near_its_integral():
    table = additive_table(600, 4, 1.2)
    lines = Counts(table).table([1, 2, 3, 4, 0])
    draws = np.log(np.random.default_rng(0).exponential(size=(2, 4, 2, 400_000)))
    odds = draws[1] - draws[0]
    fits = 0
    for levels in np.ndindex(2, 2, 2, 2):
        logit = sum(odds[parent, level] for parent, level in enumerate(levels))
        fits = fits + lines[levels][1] * logit - lines[levels].sum() * np.logaddexp(0, logit)
    score = make_score(table, edge_penalty=0)
    either = score.fitted([0] * 5, thorough=True).family(0, [1, 2, 3, 4])
    assert either == pytest.approx(logsumexp(fits) - math.log(2 * 400_000), abs=2)
    assert either > score.family(0, [1, 2, 3, 4]) + 4


def test_an_additive_family_has_one_score_however_it_is_asked_for():
    either = make_score(additive_table(200, 6, 1.0)).fitted([0] * 7, thorough=True)
    for parents in ([1, 2], [5, 1, 3], [6, 4, 3, 2, 1]):
        expected = [either.family(0, sorted({*parents} ^ {other})) for other in range(1, 7)]
        assert either.toggled(0, parents, range(1, 7)).tolist() == expected


def test_additive_families_are_tried_only_where_the_rows_favour_them():
    additive = make_score(additive_table(3000, 4, 1.0))
    assert additive.fitted([0b11110, 0, 0, 0, 0]) is not additive.plain
    a, b, noise = np.random.default_rng(0).random((3, 3000)) < [[0.5], [0.5], [0.1]]
    exclusive = make_score(table_of([a ^ b ^ noise, a, b]))
    assert exclusive.fitted([0b110, 0, 0]) is exclusive.plain


def test_drift_between_batches_is_not_taken_for_edges():
    generator, batches = np.random.default_rng(0), np.repeat(np.arange(8, dtype="i4"), 500)
    table = table_of(generator.random((8, 4000)) < 0.5 + 0.12 * (-1.0) ** batches)
    regimes = tuple(Regime(condition=f"day {batch}") for batch in range(8))
    shuffled = replace(table, regimes=regimes, regime_codes=generator.permutation(batches))
    drifting = make_score(replace(table, regimes=regimes, regime_codes=batches))
    assert make_score(shuffled).dispersion([0] * 8) == 1

    def edges(score):
        return sum((score.toggled(v, [], range(v)) > score.family(v, [])).sum() for v in range(8))

    assert edges(drifting) >= 5
    assert edges(drifting.fitted([0] * 8)) <= 1


def test_clean_experiments_are_not_discounted():
    dag = Graph.parse("A -> B; B -> C; A -> D; C -> D; D -> E")
    regimes = [Regime(), *(Regime(cut=(name,)) for name in "ABD")]
    table = concat([simulate(dag, 800, regime=r, seed=seed) for seed, r in enumerate(regimes)])
    assert make_score(table.sorted()).dispersion(dag.links.parents) == 1
