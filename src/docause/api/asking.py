"""The verb `ask`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from docause.api.answers import answer_model
from docause.api.goals import ask_best
from docause.api.models import costs_for, learned_or_given, rows_with
from docause.api.options import Keywords, Options
from docause.api.sources import Source, open_source, open_table
from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError
from docause.base.outputs import reads
from docause.base.threads import in_stage
from docause.design.goals.goal import Goal, parse_question
from docause.discovery.settings import Settings
from docause.estimation.answer import Answer
from docause.estimation.settings import AskSettings
from docause.formats.objects import graph_of
from docause.identification.query import Query
from docause.tables.options import TableOptions

if TYPE_CHECKING:
    from docause.formats.objects import Model
    from docause.tables.table import Table


@reads
@lists_keywords(TableOptions, Settings)
def ask(
    source: Source,
    query: str,
    *,
    data: Source = None,
    each: Source = None,
    costs: Any = None,
    confidence: float = 0.95,
    row_weights: str | None = None,
    estimator: str | None = None,
    regressor: Any = None,
    classifier: Any = None,
    horizon: int | None = None,
    **keywords: Unpack[Keywords],
) -> Answer:
    """The answer to a query such as `P(Y=1 | do(X=1))`, or bounds and what would settle it.

    Args:
        source: A table to learn from first, a learned result, a graph, a network, a study or sites.
        query: Such as `E(Y | do(X=1)) - E(Y | do(X=0))`, or `max E(Y | do(A, B))` for a best
            setting.
        data: Rows to go with a graph. A graph alone gives the formula.
        each: A table. Each row gets its own answer, as if its cells stood after `among`:
            conditional effects for covariates, and counterfactuals for whole rows.
        costs: Prices that rank the experiments in `settled_by`: a file or a mapping.
        confidence: The level of the intervals.
        row_weights: A column of survey weights.
        estimator: The one estimator to use, such as `aipw`, `ipw`, `regression` or `plug-in`.
        regressor: A scikit-learn estimator for the outcome's regression.
        classifier: A scikit-learn estimator for the propensity score.
        horizon: In a series, the causes are held from now on, and the outcome is read so many
            steps later.
    """
    options, parsed = Options.of(keywords), parse_question(query)
    settings = AskSettings(confidence, row_weights, estimator, regressor, classifier)
    opened = open_source(source, options.reading, data=data, in_blocks=options)
    if horizon is not None and (isinstance(parsed, Goal) or opened.sites is not None):
        raise InputError("a horizon can't go with max, min or sites")
    if each is not None and (isinstance(parsed, Goal) or opened.sites is not None):
        raise InputError("the option each can't go with max, min or sites")
    if isinstance(parsed, Goal):
        if shifts := [one for one in parsed.factors if one.is_shift]:
            raise InputError(f"max and min can't take a shift such as {shifts[0]}")
        return ask_best(opened, parsed, costs, options, settings)
    if opened.sites is not None:
        from docause.api.sites import ask_sites

        return ask_sites(opened.sites, parsed.plain("sites can't answer"), costs, options, settings)
    if row_weights is not None and opened.model is None and opened.data is None:
        whole = (
            open_table(source, options.reading, in_blocks=options)
            if opened.dataset
            else opened.rows()
        )
        others = whole.select(name for name in whole.names if name != whole[row_weights].name)
        opened = replace(opened, table=others, data=whole, dataset=None, study=None)
    if opened.table is not None:
        from docause.api.recodings import without_duplicates

        opened = replace(
            opened, table=without_duplicates(opened.table, parsed, options.settings.known)
        )
    model = learned_or_given(opened, options, streams=opened.data is not None)
    table, prices = rows_with(model, opened), costs_for(model, costs, opened.record)
    if each is not None:
        parsed = _with_each(parsed, each, model, table)
    with in_stage(options.progress, "estimating"):
        return answer_model(model, parsed, table, prices, options.settings.seed, settings, horizon)


def _with_each(query: Query, each: Source, model: Model, table: Table | None) -> Query:
    from docause.models.queries.row_tables import typed_rows

    if query.ranging or query.compliers:
        lacking = f"a value for {query.ranging[0]}" if query.ranging else "no 'among compliers'"
        raise InputError(f"the option each needs {lacking}")
    if table is not None:
        states = {column.name: getattr(column, "states", None) for column in table.columns}
    elif (known := getattr(model, "states", None)) is not None:
        states = {name: known.get(name) for name in graph_of(model).nodes}
    else:
        raise InputError("the option each needs rows or a network, and this source is a graph")
    rows = typed_rows(each, states, "the rows of each")
    if not len(rows) or not rows.columns:
        lacks = "no column is one of the source's" if len(rows) else "there are no rows"
        raise InputError(f"{rows.source}: {lacks}")
    causes = {cause.variable for term in query.terms for cause in term.do if not cause.is_shift}
    if touched := [v for one in rows.regimes for v in one.cut + one.shifted if v not in causes]:
        raise InputError(
            f"{rows.source}: some rows come from an experiment on {touched[0]}, but each takes "
            "rows as they arose by themselves"
        )
    return replace(query, each=rows)
