"""The demo of sites: the product decision model of Meganck (2008), over three processes.

The graph is the thesis's. The variables' meanings, but for price and launch, and all numbers are
made up.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill, indent

import numpy as np

from docause.api.asking import ask
from docause.base.errors import InputError
from docause.formats.files import save
from docause.graphs.ancestral import latent_projection
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.sites.splitting import split_graph
from docause.sites.web.processes import running_sites, write_list
from docause.tables.export import write_table

ROWS = 20_000
QUESTION = "P(Launch=high | do(Price=high)) - P(Launch=high | do(Price=low))"

_MECHANISMS: dict[str, tuple[float, dict[str, float]]] = {
    "Mood": (0, {}),
    "Ambition": (0, {}),
    "Rivals": (0, {}),
    "Economy": (0, {}),
    "Strategy": (0, {}),
    "Patents": (0, {}),
    "Price": (-2, {"Rivals": -1, "Economy": 1, "Mood": 4}),
    "Brand": (-3, {"Mood": 4, "Ambition": 2}),
    "Income": (-1, {"Economy": 2}),
    "Demand": (-2.5, {"Brand": 4, "Income": 1}),
    "Sales": (-1, {"Price": -1.5, "Demand": 3.5}),
    "Capacity": (-1.5, {"Strategy": 1, "Ambition": 2}),
    "Funding": (-1, {"Strategy": 2}),
    "Prototype": (-1.5, {"Funding": 2, "Patents": 1}),
    "Launch": (-2.5, {"Sales": 3, "Capacity": 1, "Prototype": 1}),
}
"""Each variable's log odds of being high, and what each parent adds by being high."""
_HIDDEN = ("Mood", "Ambition")
_SITES = {
    "market": "Rivals Economy Strategy Price Brand Income Demand Sales Capacity Funding",
    "research": "Funding Patents Prototype",
    "board": "Sales Capacity Prototype Launch",
}
_SHARED, _ASKABLE = ("Sales", "Capacity", "Funding", "Prototype"), ("Price", "Launch")
_WIDTH, _FIRST_PORT = 88, 8701


def company() -> Network:
    """The true system, with its two hidden causes."""
    tables = []
    for name, (base, weights) in _MECHANISMS.items():
        grid = np.indices([2] * len(weights))
        odds = base + sum(w * own for w, own in zip(weights.values(), grid, strict=True))
        high = 1 / (1 + np.exp(-np.asarray(odds)))
        parents = tuple(weights)
        tables.append(
            ConditionalTable(name, ("low", "high"), parents, np.stack([1 - high, high], -1))
        )
    return Network(tables, name="company")


def parts() -> dict[str, Graph]:
    """Each division's part of the graph."""
    graph = latent_projection(company().graph, _HIDDEN)
    return dict(zip(_SITES, split_graph(graph, map(str.split, _SITES.values())), strict=True))


def save_files(folder: Path, seed: int = 0) -> dict[str, list[str]]:
    """Write each division's rows and graph, and return the arguments that start its site."""
    files = [folder / f"{name}.{ending}" for name in _SITES for ending in ("csv", "graph")]
    if taken := [path for path in files if path.exists()]:
        raise InputError(f"{taken[0]}: exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    rows, arguments = company().sample(ROWS, seed=seed), {}
    for name, part in parts().items():
        write_table(rows.select(part.nodes), folder / f"{name}.csv")
        save(part, folder / f"{name}.graph")
        arguments[name] = [f"{name}.csv", "--graph", f"{name}.graph"]
        for option, names in (("--shared", _SHARED), ("--askable", _ASKABLE)):
            if own := [variable for variable in names if variable in part.index]:
                arguments[name] += [option, ",".join(own)]
    return arguments


def commands(folder: Path, seed: int = 0) -> Iterator[str]:
    """Write the divisions' files and a sites.toml, and give the command for each site."""
    if (folder / "sites.toml").exists():
        raise InputError(f"{folder / 'sites.toml'}: exists already; choose another folder")
    urls = {}
    for port, (name, arguments) in enumerate(save_files(folder, seed).items(), _FIRST_PORT):
        urls[name] = f"http://127.0.0.1:{port}"
        yield f"docause site serve {' '.join(arguments)} --port {port} --token-file {name}.token"
    write_list(folder / "sites.toml", urls)


def story(seed: int = 0) -> Iterator[str]:
    """The demo's paragraphs, each as soon as its numbers are known."""
    yield fill(
        "Does a high price make a company launch its next product? Only the market division "
        f"records prices, and only the board records launches. Each of three divisions has "
        f"{ROWS:,} simulated rows, and none will hand them over.",
        _WIDTH,
    )
    with TemporaryDirectory() as name:
        arguments = save_files(folder := Path(name), seed)
        with running_sites(folder, arguments) as running:
            lines = [f"{s:9}{own.url}  {' '.join(arguments[s][3:])}" for s, own in running.items()]
            yield "\nSTART three sites\n" + indent("\n".join(lines), "   ")
            seen = ask(folder / "sites.toml", QUESTION.replace("do(", "").replace("))", ")"))
            answer = ask(folder / "sites.toml", QUESTION, seed=seed)
    assert answer.interval is not None  # the answer comes from rows
    low, high = answer.interval
    yield "\nASK what a high price goes with\n" + indent(f"{seen.query} = {seen.value:+.3f}", "   ")
    yield "\nASK what a high price does\n" + indent(
        f"{QUESTION}\n= {answer.value:+.3f}, with a 95% interval from {low:+.3f} to {high:+.3f}",
        "   ",
    )
    yield "\n" + fill(
        f"The simulator's true effect is {ask(company(), QUESTION).value:+.3f}. High prices only "
        "go with launches because both follow a buoyant market, which nobody records. The sites "
        "sent small tables over shared and askable variables, and have now been stopped.",
        _WIDTH,
    )
