"""The verb `explain`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from docause.analysis.attribution.result import Attribution
from docause.api.models import learned_or_given, rows_with
from docause.api.options import Keywords, Options
from docause.api.sources import Opened, Source, open_source
from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError
from docause.base.outputs import reads
from docause.base.threads import in_stage
from docause.discovery.settings import Settings
from docause.estimation.settings import AskSettings
from docause.formats.objects import Model, graph_of
from docause.tables.options import TableOptions

if TYPE_CHECKING:
    from docause.tables.table import Table


@reads
@lists_keywords(TableOptions, Settings)
def explain(
    source: Source,
    outcome: str | None = None,
    *,
    data: Source = None,
    row: Any = None,
    against: object = None,
    confidence: float = 0.95,
    **keywords: Unpack[Keywords],
) -> Attribution:
    """Each variable's share in an outcome such as `Y` or `Y=yes`, with an interval.

    Alone, the outcome's variance is shared out. With a `row` (a mapping, or a table of one row), it
    is that row's distance from the mean. With `condition`, the column of each row's period or
    group, it is the change in the mean from `baseline` to `against`, by default all other rows.
    With a condition and no outcome, the mechanisms that changed are ranked, root cause first.

    Args:
        source: A table to learn from first, a learned result, a graph, a network or a study.
        outcome: The variable, or its state, to explain.
        data: Rows to go with a graph.
        row: The row whose outcome is unusual.
        against: The period or group to compare with the baseline.
        confidence: The level of the intervals.
    """
    options = asked = Options.of(keywords)
    condition, baseline = options.reading.condition, options.settings.baseline
    _check_question(outcome, row, condition, baseline, against, confidence)
    opened = _open_with_condition(source, data, options)
    options = replace(options, settings=replace(options.settings, baseline=None))
    stated = options.stated_settings.keys() - {"seed", "jobs", "executor"}
    if row is not None and opened.model is None and opened.study is None and "lags" not in stated:
        options = replace(options, settings=replace(options.settings, lags=0))  # a row has no past
    model = None
    if outcome is not None or stated or opened.model is not None or opened.study is not None:
        model = _model(opened, options, baseline, against)
    with in_stage(options.progress, "explaining"):
        return explain_model(model, opened, outcome, row, against, confidence, asked)


def _check_question(
    outcome: object,
    row: object,
    condition: str | None,
    baseline: object,
    against: object,
    confidence: float,
) -> None:
    """Refuse options that don't go together, before any rows are read."""
    AskSettings(confidence)
    if condition is None and (baseline is not None or against is not None):
        raise InputError("a baseline needs a condition: the column of each row's period or group")
    if row is not None and (outcome is None or condition is not None):
        raise InputError("a row goes with an outcome, and without a condition")
    if outcome is None and condition is None:
        raise InputError("name an outcome to explain, or a condition whose periods to compare")


def _open_with_condition(source: Source, data: Source, options: Options) -> Opened:
    """A table that was read before keeps the condition as a column, or in its regimes."""
    from docause.analysis.attribution.periods import rejoined
    from docause.tables.table import Table

    reading = options.reading
    if isinstance(source if data is None else data, Table):
        reading = replace(reading, condition=None)
    opened = open_source(source, reading, data=data, but=("condition",))
    if options.reading.condition is None:
        return opened
    table, rows = (None if own is None else rejoined(own) for own in (opened.table, opened.data))
    return replace(opened, table=table, data=rows)


def explain_model(
    model: Model | None,
    opened: Opened,
    outcome: str | None,
    row: Any,
    against: object,
    confidence: float,
    options: Options,
) -> Attribution:
    """With the model that was given or learned. Root causes need none."""
    from docause.analysis.attribution import explaining
    from docause.analysis.attribution.periods import two_periods

    condition, seed = options.reading.condition, options.settings.seed
    table = explaining.with_factors(model, _rows(model, opened, every=condition is not None))
    if condition is None:
        assert model is not None
        assert outcome is not None
        return explaining.of_outcome(model, table, str(outcome), row, None, confidence, seed)
    if table is None:
        raise InputError("a change needs the rows of both periods: give them as data")
    periods = two_periods(table, condition, options.settings.baseline, against)
    if model is None or outcome is None:
        return explaining.of_system(
            model, periods, confidence, bool(options.reading.independent_rows)
        )
    return explaining.of_outcome(model, table, str(outcome), None, periods, confidence, seed)


def _rows(model: Model | None, opened: Opened, *, every: bool) -> Table | None:
    """A change is that of `every` row, though learning drops outliers and rows without a past."""
    from docause.discovery.preparing.one_hot import with_variables

    rows = opened.table if opened.data is None else opened.data
    if model is None:
        return opened.rows() if rows is None else rows
    if rows is None:
        return rows_with(model, opened)
    if every and rows.times is not None:
        return with_variables(rows, graph_of(model).nodes)
    return rows_with(model, replace(opened, data=rows))


def _model(opened: Opened, options: Options, baseline: object, against: object) -> Model:
    """It is learned from the two periods alone, as conditions that may act on any variable.

    A change that reaches only one end of an edge shows its direction. But where many mechanisms
    changed, the others are likely to have changed a little too, so all are taken to.
    """
    condition = options.reading.condition
    if condition is None or opened.model is not None or opened.study is not None:
        return learned_or_given(opened, options)
    from docause.analysis.attribution.periods import as_conditions, two_periods

    periods = two_periods(opened.rows(), condition, baseline, against)
    model = learned_or_given(Opened(table=as_conditions(periods)), options)
    changed = {name for own in getattr(model, "targets", {}).values() for name in own}
    if len(changed) <= max(1, len(periods.table.columns) / 4):
        return model
    return learned_or_given(Opened(table=as_conditions(periods, everywhere=True)), options)
