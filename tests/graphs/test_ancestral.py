import json
import random
from itertools import combinations

import pytest

from docause.base.errors import InputError
from docause.graphs.ancestral import (
    canonical_dag,
    districts,
    inducing_path,
    latent_projection,
    to_mag,
    to_pag,
)
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.graphs.separation import markov_blanket, separated
from tests.oracles.graphs import random_dag
from tests.oracles.mixed_graphs import (
    ends,
    equivalent_mags,
    marked_paths,
    random_model,
    separations,
    shared_ends,
    subsets,
)


def claimed_separations(graph):
    return {
        (a, b, given)
        for a, b in combinations(graph.nodes, 2)
        for given in subsets([node for node in graph.nodes if node not in (a, b)])
        if separated(graph, a, b, given)
    }


@pytest.mark.parametrize("seed", range(25))
def test_every_kind_separates_what_listing_the_paths_does(seed):
    generator = random.Random(seed)
    model, dag = random_model(generator, 5), random_dag(generator, 5)
    for kind in (model, to_mag(model), to_pag(model), to_mag(to_pag(model))):
        assert claimed_separations(kind) == separations(model)
    assert claimed_separations(cpdag(dag)) == separations(dag)


@pytest.mark.parametrize("seed", range(20))
def test_the_blanket_is_what_the_other_variables_cannot_separate(seed):
    model = random_model(random.Random(seed), 6, 0.25, 0.15)
    apart = {frozenset((a, b)) for a, b, given in separations(model) if len(given) == 4}
    for name in model.nodes:
        wanted = [n for n in model.nodes if n != name and frozenset((n, name)) not in apart]
        assert markov_blanket(model, name) == markov_blanket(to_pag(model), name) == wanted


@pytest.mark.parametrize("seed", range(20))
def test_an_inducing_path_joins_just_the_pairs_that_nothing_separates(seed):
    model = random_model(random.Random(seed), 6, 0.3, 0.25)
    separable = {(a, b) for a, b, _ in separations(model)}
    for a, b in combinations(model.nodes, 2):
        path = inducing_path(model, a, b)
        assert (path is None) == ((a, b) in separable)
        if path:
            assert dict.fromkeys(path[1:-1], True) in marked_paths(model, a, b)
            assert set(path[1:-1]) <= {*model.ancestors(a), *model.ancestors(b)}


@pytest.mark.parametrize("seed", range(20))
def test_projection_keeps_separations_and_ancestry(seed):
    dag = random_dag(random.Random(seed), 7)
    hidden = {"V0", "V1"}
    model = latent_projection(dag, hidden)
    kept = {(a, b, given) for a, b, given in separations(dag) if not hidden & {a, b, *given}}
    assert separations(model) == kept
    assert all(set(model.ancestors(n)) == set(dag.ancestors(n)) - hidden for n in model.nodes)
    assert latent_projection(latent_projection(dag, "V0"), "V1") == model
    assert latent_projection(*canonical_dag(model)) == model
    assert to_mag(dag, hidden) == to_mag(model)


def test_the_pag_has_the_marks_that_all_equivalent_mags_share():
    generator, checked = random.Random(0), 0
    while checked < 25:
        mag = to_mag(random_model(generator, 5, 0.4, 0.2))
        if 4 <= len(mag.edges) <= 6:
            assert ends(to_pag(mag)) == shared_ends(equivalent_mags(mag))
            checked += 1


def test_a_member_of_a_larger_pag_gives_that_pag_back():
    generator = random.Random(1)
    for _ in range(150):
        model = random_model(generator, 10, 0.25, 0.06)
        pag = to_pag(model)
        assert to_pag(to_mag(pag)) == pag
        truth = ends(to_mag(model))
        assert all(mark in ("o", truth[end]) for end, mark in ends(pag).items())


def test_published_pags(data):
    for case in json.loads((data / "answers" / "pags.json").read_text())["cases"]:
        dag = Graph([(a, "->", b) for a, b in case["edges"]])
        edges = [(a, mark.replace("-->", "->"), b) for a, mark, b in case["pag"]]
        assert to_pag(dag, case["hidden"]) == Graph(edges, kind="pag"), case["name"]


def test_an_instrument_is_joined_to_the_outcome_in_the_mag():
    model = Graph.parse("Z -> X -> Y; X <-> Y")
    assert inducing_path(model, "Z", "Y") == ["Z", "X", "Y"]
    assert to_mag(model) == Graph.parse("kind: mag; Z -> X -> Y; Z -> Y")
    assert districts(model) == [["X", "Y"], ["Z"]]


def test_doubt_about_confounding_survives_projection():
    model = Graph.parse("A <?> H; H -> B; H -> C")
    assert latent_projection(model, "H") == Graph.parse("A <?> B; A <?> C; B <-> C")


def test_a_member_keeps_marks_that_no_plain_pag_has():
    pag = Graph.parse("A o-> B; B o-> C; C <-> A; C o-o D")
    member = ends(to_mag(pag))
    assert all(mark in ("o", member[end]) for end, mark in ends(pag).items())


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: latent_projection(Graph.parse("A -- B"), "A"), "only a DAG"),
        (lambda: to_pag(Graph.parse("A -> B"), "a"), "did you mean 'A'"),
        (lambda: to_mag(Graph.parse("A ?? B")), "no one set"),
        (lambda: districts(Graph.parse("A o-o B")), "choose one"),
    ],
)
def test_refusals(work, message):
    with pytest.raises(InputError, match=message):
        work()
