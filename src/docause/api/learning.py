"""The verb `learn`."""

from typing import Unpack

from docause.api.models import learned_or_given
from docause.api.options import Keywords, Options
from docause.api.sources import Source, open_source
from docause.base.docstrings import lists_keywords
from docause.base.outputs import reads
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.formats.objects import graph_of
from docause.graphs.ancestral import to_pag
from docause.graphs.markov_equivalence import cpdag
from docause.tables.options import TableOptions


@reads
@lists_keywords(TableOptions, Settings)
def learn(source: Source, **keywords: Unpack[Keywords]) -> Discovery:
    """The class of graphs that a table supports, with a confidence and a reason for each edge.

    Given a network or a fully known graph, it returns what observation alone could show of it.

    Args:
        source: A table (a file, a frame or a mapping of columns), a list of tables whose rows
            belong together, a folder of Parquet parts, a study or sites.
    """
    options = Options.of(keywords)
    opened = open_source(source, options.reading)
    if opened.sites is not None:
        from docause.api.sites import learn_sites

        return learn_sites(opened.sites, options)
    model = learned_or_given(opened, options, streams=True)
    if isinstance(model, Discovery):
        return model
    graph = graph_of(model)
    if graph.kind in ("cpdag", "pag", "partial"):
        return Discovery(graph)
    return Discovery(
        to_pag(graph) if graph.has_hidden_causes else cpdag(graph),
        notes=("the source is a known model; this is what unlimited observation would show of it",),
    )
