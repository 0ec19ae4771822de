"""A lagged graph is drawn with one node for each variable."""

import html

from docause import Discovery, Graph
from docause.report.drawing import inline_svg


def test_lags_are_on_the_edges():
    graph = Graph([("x:2", "->", "y"), ("y", "->", "x"), ("y:1", "->", "y")])
    svg = html.unescape(inline_svg(Discovery(graph, lags=2), captioned=False))
    assert (svg.count('id="node-'), svg.count('id="edge-')) == (2, 3)
    assert "lag 2" in svg
    assert "x:2" not in svg
