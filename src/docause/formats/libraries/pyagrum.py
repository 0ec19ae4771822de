"""Networks to and from pyAgrum, whose tables list their axes from the fastest to the slowest."""

from typing import Any

from docause.base.errors import InputError
from docause.formats.networks.writing import tables_of
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network


def read(theirs: Any) -> Graph | Network:
    """A pyAgrum BayesNet, or the EssentialGraph of one."""
    classes = {kind.__name__ for kind in type(theirs).__mro__}
    if "EssentialGraph" in classes:
        name = theirs.nameFromId
        edges = [(name(a), "->", name(b)) for a, b in theirs.arcs()]
        edges += [(name(a), "--", name(b)) for a, b in theirs.edges()]
        return Graph(edges, nodes=map(name, theirs.nodes()), kind="cpdag")
    if "BayesNet" not in classes:
        raise InputError(f"pyAgrum's {type(theirs).__name__} is not supported; give a BayesNet")
    tables = []
    for node in sorted(theirs.nodes()):
        variable, table = theirs.variable(node), theirs.cpt(node)
        parents = tuple(table.names[:0:-1])
        tables.append(
            ConditionalTable(variable.name(), variable.labels(), parents, table.toarray())
        )
    return Network(tables, name=theirs.propertyWithDefault("name", ""))


def write(model: Graph | Network) -> Any:
    """A pyAgrum BayesNet."""
    if isinstance(model, Graph):
        raise InputError("a pyAgrum BayesNet needs probabilities; fit the graph to a table first")
    import pyagrum

    tables, theirs = tables_of(model, "a pyAgrum BayesNet"), pyagrum.BayesNet(model.name)
    for own in tables:
        theirs.add(pyagrum.LabelizedVariable(own.variable, own.variable, list(own.states)))
    theirs.beginTopologyTransformation()
    for own in tables:
        for parent in reversed(own.parents):
            theirs.addArc(parent, own.variable)
    theirs.endTopologyTransformation()
    for own in tables:
        theirs.cpt(own.variable).fillWith(own.normalised.ravel().tolist())
    return theirs
