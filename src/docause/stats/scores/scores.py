"""The scores by name, and the one that suits a table."""

import math
from collections.abc import Callable

from docause.base.arrays import Integers
from docause.base.errors import InputError, unknown_name
from docause.stats.counts import Counts
from docause.stats.moments import Moments
from docause.stats.protocols import Score
from docause.stats.scores import multinomial
from docause.stats.scores.adaptive import AdaptiveScore
from docause.tables.table import Categorical, Table

CATEGORICAL_SCORES = ("adaptive", "bdeu", "k2", "bic", "mdl", "qnml")
_FOR_BOTH_KINDS = ("mixed", "logistic", "copula", "nonlinear")
SCORES = (*CATEGORICAL_SCORES, "gaussian", *_FOR_BOTH_KINDS)

Scorer = Callable[[Table], Score]
"""Must put the same price on an edge however few columns it is given."""


def make_score(
    table: Table,
    name: str | None = None,
    *,
    edge_penalty: float | None = None,
    sample_size: float = 4.0,
) -> Score:
    """A score for this table, by default the plain one for its kinds of column.

    Each edge costs `edge_penalty` nats: by default the log of the number of variables, which
    keeps chance edges few however many pairs there are. `sample_size` is BDeu's imagined rows.
    """
    categorical = [isinstance(column, Categorical) for column in table.columns]
    if name is None:
        name = "adaptive" if all(categorical) else "mixed" if any(categorical) else "gaussian"
    if name not in SCORES:
        raise unknown_name("score", name, SCORES)
    _check_kinds(table, name)
    penalty = penalty_for(name, len(categorical), edge_penalty)
    if name == "gaussian":
        return Moments(table).score(penalty)
    if name == "mixed":
        from docause.stats.scores.conditional_gaussian import MixedScore

        return MixedScore(table, edge_penalty=penalty)
    if name in _FOR_BOTH_KINDS:
        from docause.stats.scores.additive_noise.score import BY_NAME

        return BY_NAME[name](table, edge_penalty=penalty)
    if name == "adaptive":
        return AdaptiveScore(Counts(table), penalty)
    counts = Counts(table)
    margins = counts.margins()
    return counts.score(make_formula(name, margins, edge_penalty=penalty, sample_size=sample_size))


def _check_kinds(table: Table, name: str) -> None:
    for column in table.columns if name not in _FOR_BOTH_KINDS else ():
        if isinstance(column, Categorical) != (name in CATEGORICAL_SCORES):
            kind = "categorical" if isinstance(column, Categorical) else "continuous"
            raise InputError(
                f"{table.source}: column {column.name!r} is {kind}, which the score {name} "
                "can't take; the scores mixed, logistic, copula and nonlinear take both kinds"
            )


def make_formula(
    name: str,
    margins: list[Integers],
    *,
    edge_penalty: float | None = None,
    sample_size: float = 4.0,
) -> multinomial.MultinomialScore:
    """A categorical score for count tables from anywhere. `margins` are as `Counts.margins`."""
    sizes = [len(margin) for margin in margins]
    penalty = penalty_for(name, len(sizes), edge_penalty)
    match name:
        case "adaptive":
            return multinomial.adaptive(margins, penalty)
        case "bdeu":
            if not 0 < sample_size < math.inf:
                raise InputError(f"the sample size of BDeu must be above 0, not {sample_size}")
            return multinomial.bdeu(sizes, sample_size, penalty)
        case "k2":
            return multinomial.k2(sizes, penalty)
        case "bic" | "mdl" | "qnml":
            return multinomial.bic(sizes, penalty, normalised=name == "qnml")
    raise unknown_name("categorical score", name, CATEGORICAL_SCORES)


def penalty_for(name: str | None, variables: int, given: float | None) -> float:
    """The nats that an edge costs among so many variables, unless the cost is `given`."""
    if given is None:
        return 0.0 if name == "bic" else math.log(max(variables, 1))
    if not 0 <= given < math.inf:
        raise InputError(f"the edge penalty must be a number from 0 up, not {given}")
    return given
