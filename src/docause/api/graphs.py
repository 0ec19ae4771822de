"""The functions on graphs, made to take whatever holds one: text, a file, a result or a network."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from docause.api.sources import Source, open_graph
from docause.graphs import ancestral, markov_equivalence, separation
from docause.graphs.graph import Graph
from docause.identification import identify

Rest = ParamSpec("Rest")
Result = TypeVar("Result")


def _on_any_graph(
    function: Callable[Concatenate[Graph, Rest], Result],
) -> Callable[Concatenate[Source, Rest], Result]:
    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def opening(source: Source, /, *given: Rest.args, **named: Rest.kwargs) -> Result:
        return function(open_graph(source), *given, **named)

    return opening


adjustment_sets = _on_any_graph(identify.adjustment_sets)
count_dags = _on_any_graph(markov_equivalence.count_dags)
cpdag = _on_any_graph(markov_equivalence.cpdag)
districts = _on_any_graph(ancestral.districts)
inducing_path = _on_any_graph(ancestral.inducing_path)
latent_projection = _on_any_graph(ancestral.latent_projection)
list_dags = _on_any_graph(markov_equivalence.list_dags)
markov_blanket = _on_any_graph(separation.markov_blanket)
sample_dags = _on_any_graph(markov_equivalence.sample_dags)
separated = _on_any_graph(separation.separated)
to_mag = _on_any_graph(ancestral.to_mag)
to_pag = _on_any_graph(ancestral.to_pag)
