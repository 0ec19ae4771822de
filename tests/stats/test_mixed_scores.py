import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag, list_dags
from docause.graphs.nodesets import members
from docause.stats.scores.additive_noise.score import NonlinearScore
from docause.stats.scores.conditional_gaussian import MixedScore
from docause.stats.scores.scores import make_score
from docause.tables.table import Regime
from tests.oracles import curved
from tests.oracles.graphs import random_dag
from tests.oracles.systems import in_regimes, table_of


def total(score, dag):
    return sum(score.family(node, list(members(own))) for node, own in enumerate(dag.links.parents))


def best_parents(score, child):
    others = [node for node in range(len(score.names)) if node != child]
    sets = [chosen for size in range(len(others) + 1) for chosen in combinations(others, size)]
    return "".join(score.names[n] for n in max(sets, key=lambda own: score.family(child, own)))


def mixed_columns(rows=600, gaps=0.0):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(5, rows)).cumsum(axis=0)
    blank = generator.random((5, rows)) < gaps * np.arange(5)[:, None]
    return {
        f"V{i}": np.where(blank[i], -1, np.digitize(own, [-1, 1]))
        if i % 2
        else np.where(blank[i], np.nan, own)
        for i, own in enumerate(values)
    }


@pytest.mark.parametrize("gaps", [0.0, 0.08])
def test_all_dags_of_a_class_score_alike(gaps):
    score, generator = (
        MixedScore(table_of(**mixed_columns(gaps=gaps)), edge_penalty=1),
        random.Random(0),
    )
    for _ in range(20):
        totals = [total(score, dag) for dag in list_dags(cpdag(random_dag(generator, 5, 0.6)))]
        assert np.isfinite(totals[0])
        assert totals == pytest.approx([totals[0]] * len(totals), abs=1e-6)


def test_a_continuous_family_gains_its_likelihood_less_its_cost():
    columns = mixed_columns()
    y, design = columns["V4"], np.column_stack([np.ones(600), columns["V0"], columns["V2"]])
    gain = 300 * np.log(600 * y.var() / np.linalg.lstsq(design, y)[1][0])
    found = MixedScore(table_of(**columns), edge_penalty=2).family(4, [0, 2])
    assert found == pytest.approx(gain - np.log(600) - 4, abs=0.01)


@pytest.mark.parametrize("kind", [MixedScore, NonlinearScore])
def test_units_row_order_and_the_way_of_asking_change_nothing(kind):
    columns = mixed_columns(gaps=0.05)
    changed = {n: (v * 1e7 - 3e8 if v.dtype == float else v)[::-1] for n, v in columns.items()}
    first, second = kind(table_of(**columns)), kind(table_of(**changed))
    for child in (3, 4):
        wanted = [first.family(child, parents) for parents in ([1], [0], [2, 1, 0])]
        assert second.toggled(child, [0, 1], [0, 1, 2]).tolist() == wanted


@pytest.mark.parametrize("kind", [MixedScore, NonlinearScore])
@pytest.mark.parametrize("gaps", [0, 400])
def test_the_true_parents_score_best(kind, gaps):
    generator = np.random.default_rng(1)
    a, b = generator.integers(0, 3, (2, 2000))
    x, z, noise = generator.normal(size=(3, 2000))
    y = (a == 1) + 0.5 * x + noise
    x[:gaps], b[-gaps or 2000 :] = np.nan, -1
    assert best_parents(kind(table_of(a=a, b=b, x=x, y=y, z=z), edge_penalty=1), 3) == "ax"


@pytest.mark.parametrize("kind", [MixedScore, NonlinearScore])
def test_exact_functions_and_constants_stay_finite(kind):
    generator = np.random.default_rng(2)
    a, (x, y) = generator.integers(0, 12, 500), generator.normal(size=(2, 500))
    score = kind(table_of(a=a, b=a * 2.5, c=np.ones(500), s=x + y, x=x, y=y))
    for child in range(6):
        assert np.isfinite(score.family(child, [node for node in range(6) if node != child]))
    assert score.family(3, [4, 5]) > score.family(3, [4]) > score.family(3, [])
    assert best_parents(score, 1) == "a"


def test_a_column_with_a_state_for_each_row_is_nobodys_parent():
    generator = np.random.default_rng(3)
    table = table_of(
        d=generator.integers(0, 2, 300), i=np.arange(300), x=generator.normal(size=300)
    )
    assert [best_parents(MixedScore(table), child) for child in range(3)] == ["", "", ""]


def test_rows_in_which_the_child_was_set_are_left_out():
    seen, set_ = mixed_columns(), {name: own[::-1] for name, own in mixed_columns(200).items()}
    set_["V2"] = np.linspace(-3, 3, 200)
    both, alone = MixedScore(in_regimes(((), seen), (["V2"], set_))), MixedScore(table_of(**seen))
    assert both.family(2, [0, 1]) == pytest.approx(alone.family(2, [0, 1]), abs=0.01)
    assert both.family(0, [1]) > alone.family(0, [1]) + 10


def test_the_nonlinear_score_sees_curves_products_and_bands():
    a, b, c, *noise = np.random.default_rng(4).normal(size=(5, 5000))
    y = np.cos(2 * a) + b * c + noise[0] / 2
    for child in (y, (np.abs(a) + np.abs(b) + np.abs(c) + noise[1] / 4 > 2.4).astype(int)):
        table = table_of(a=a, b=b, c=c, w=noise[1][::-1], y=child)
        assert best_parents(NonlinearScore(table, edge_penalty=2), 4) == "abc"
        assert best_parents(MixedScore(table, edge_penalty=4), 4) != "abc"


def test_on_straight_lines_the_nonlinear_score_agrees_with_the_gaussian_one():
    a, noise = np.random.default_rng(5).normal(size=(2, 1000))
    table = table_of(a=a, b=a + noise)
    score = NonlinearScore(table)
    for child in (0, 1):
        gain = score.family(child, [1 - child]) - score.family(child, [])
        assert gain == pytest.approx(MixedScore(table).family(child, [1 - child]), abs=10)


def test_with_other_noise_the_nonlinear_score_favours_the_true_direction():
    a, noise = np.random.default_rng(5).uniform(size=(2, 1000))
    score = NonlinearScore(table_of(a=a, b=a + noise))
    forward, backward = (total(score, Graph.parse(text)) for text in ("a -> b", "b -> a"))
    assert forward > backward + 10


def test_a_category_gains_the_likelihood_of_its_logistic_curve():
    generator = np.random.default_rng(6)
    x = generator.normal(size=4000)
    chance = 1 / (1 + np.exp(-3 * x))
    flag = generator.random(4000) < chance
    truth = np.log(np.where(flag, chance, 1 - chance)).sum()
    score = NonlinearScore(table_of(d=flag.astype(int), x=x))
    assert score.family(0, [1]) == pytest.approx(truth - np.log(4000) / 2, abs=8)


def test_several_states_gain_the_likelihood_of_their_multinomial_model():
    generator = np.random.default_rng(7)
    cell, (x, z) = generator.integers(0, 3, 4000), generator.normal(size=(2, 4000))
    odds = generator.normal(size=(4, 3))[:, cell] + generator.normal(size=(4, 2)) @ [x + cell, z]
    states = np.argmax(odds + generator.gumbel(size=odds.shape), axis=0)
    truth = (odds[states, range(4000)] - np.logaddexp.reduce(odds)).sum()
    found = NonlinearScore(table_of(c=cell, d=states, x=x + cell, z=z)).family(1, [0, 2, 3])
    assert truth - 15 * np.log(4000) / 2 - 10 < found < truth


@pytest.mark.parametrize("kind", [MixedScore, NonlinearScore])
def test_every_toggle_is_the_score_of_its_family_with_experiments_and_far_parents(kind):
    table = curved.system("mixed-curves", 400, 16)[0]
    regimes = (Regime(), Regime(cut=table.names[:3]))
    score = kind(replace(table, regimes=regimes, regime_codes=np.arange(400, dtype=np.int32) % 2))
    generator = random.Random(0)
    for child in range(16):
        others = [node for node in range(16) if node != child]
        parents = generator.sample(others, 2)
        wanted = [score.family(child, sorted({*parents} ^ {other})) for other in others]
        assert score.toggled(child, parents, others).tolist() == wanted


def test_awkward_small_tables_never_score_nan():
    generator = np.random.default_rng(8)
    for _ in range(40):
        rows = int(generator.choice([1, 2, 5, 30, 150]))
        x = generator.normal(size=rows)
        pool = [
            *(x, x * 1e300, x * 1e-300, x.round(), np.exp(20 * x), np.zeros(rows), 1.0 * (x > 2)),
            *(np.where(x > 1, x, np.nan), np.where(x > 0, -1, 1), x > 0, np.arange(rows)),
            *(np.zeros(rows, int), generator.integers(0, 9, rows), generator.normal(size=rows)),
        ]
        picked = generator.choice(len(pool), generator.choice([4, 13]))
        score = NonlinearScore(table_of(**{f"c{n}": pool[own] for n, own in enumerate(picked)}))
        for child in range(len(picked)):
            others = [node for node in range(len(picked)) if node != child]
            assert np.isfinite(score.family(child, []))
            assert (score.toggled(child, others[:2], others) < np.inf).all()


@pytest.mark.parametrize(("name", "column"), [("gaussian", "V1"), ("bdeu", "V0")])
def test_a_score_for_one_kind_of_column_names_those_for_both(name, column):
    with pytest.raises(InputError, match=f"'{column}' is .* {name} can't take; the scores mixed"):
        make_score(table_of(**mixed_columns()), name)


def test_on_many_gaussian_rows_no_direction_wins_by_chance():
    for seed in range(5):
        a, noise = np.random.default_rng(seed).normal(size=(2, 20_000))
        score = NonlinearScore(table_of(a=a, b=a + noise))
        forward, backward = (total(score, Graph.parse(text)) for text in ("a -> b", "b -> a"))
        assert forward == pytest.approx(backward, abs=1)
