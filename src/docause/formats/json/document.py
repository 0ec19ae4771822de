"""Our own JSON, which loses nothing, and bnlearn's linear-Gaussian networks.

Each format so far only adds to the one before it, so one reader opens them all.
"""

import json
from typing import Any

from docause.base.json_values import Record, check_format, parse, plain, typed
from docause.formats.json.results import StoredResult, read_graph, read_result, stored_result
from docause.formats.objects import Model, as_model, graph_of, is_confounded, is_network

FORMAT = 2


def to_json(thing: object) -> Record:
    """A graph, learned result or network as plain values. It never holds rows."""
    model: Any = as_model(thing)
    always: Record = {"format": FORMAT, "kind": None, "nodes": [], "edges": []}
    always |= {"determined": [], "equivalences": [], "notes": []}
    if is_network(model) or is_confounded(model):
        from docause.formats.json.networks import stored_network

        network = stored_network(model.observed if is_confounded(model) else model)
        return {**always, **plain(stored_result(graph_of(model))), **plain(network)}
    return {**always, **plain(stored_result(model))}


def write(model: Model) -> str:
    """JSON with a line for each edge and each mechanism."""
    fields = []
    for key, value in to_json(model).items():
        if isinstance(value, list) and value and key != "nodes":
            fields.append(f' "{key}": [\n  ' + ",\n  ".join(map(_dumped, value)) + "\n ]")
        else:
            fields.append(f' "{key}": {_dumped(value)}')
    return "{\n" + ",\n".join(fields) + "\n}\n"


def read(text: str) -> Model:
    """What a JSON file holds."""
    record = parse(text)
    if "format" not in record and "cpds" in record:
        from docause.formats.json.networks import read_bnlearn

        return read_bnlearn(record, text)
    check_format(record, FORMAT)
    stored = typed(record, StoredResult)
    if "mechanisms" in record:
        from docause.formats.json.networks import read_network

        return read_network(record, read_graph(stored), text)
    return read_result(stored)


def _dumped(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
