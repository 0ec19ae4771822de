"""Keeping a fitted network's unseen rows unknown, in formats that hold only probabilities.

A remark at the end of the file says how many rows of data stand behind each row of each table.
"""

import json
from dataclasses import replace

import numpy as np

from docause.base.json_values import parse
from docause.formats.scanner import error_at, line_finder
from docause.models.mechanisms import ConditionalTable, Mechanism
from docause.models.network import Network

_OPENING = " docause 1: cases behind each row, where 0 marks a filler: "


def support_remark(network: Network, template: str) -> str:
    """The remark, in a format's own signs, or nothing if no row is a filler."""
    tables = [network.tables[name] for name in network.graph.nodes if name in network.tables]
    if not any(table.counts is not None and table.unseen.any() for table in tables):
        return ""
    rows = [None if own.support is None else own.support.ravel().tolist() for own in tables]
    return template.format(_OPENING + json.dumps({"by_name": rows})) + "\n"


def with_support(network: Network, source: str | bytes) -> Network:
    """The network with the counts that the file's remark gives, if it has one."""
    text = source if isinstance(source, str) else source.decode("latin-1")
    if (start := text.rfind(_OPENING)) < 0:
        return network
    remark = text[start + len(_OPENING) :].partition("\n")[0].removesuffix("-->")
    tables = [network.tables[name] for name in network.graph.nodes if name in network.tables]
    try:
        supports = zip(tables, parse(remark)["by_name"], strict=True)
        counted = {table.variable: _counted(table, rows) for table, rows in supports}
    except (ValueError, TypeError, KeyError, OverflowError):
        cause = "this remark doesn't fit the tables; without it, fillers count as knowledge"
        raise error_at(line_finder(text)(start), None, cause) from None
    return Network((network.mechanisms | counted).values(), name=network.name)


def _counted(table: ConditionalTable, rows: object) -> Mechanism:
    if rows is None:
        return table
    support = np.array(rows, np.float64).reshape(*table.probabilities.shape[:-1], 1)
    if not np.isfinite(support).all():
        raise ValueError
    return replace(table, counts=table.probabilities * support)
