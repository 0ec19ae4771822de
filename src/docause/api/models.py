"""The model that a verb works on, given or learned first, and the prices of its variables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from docause.api.options import Options
from docause.api.sources import Opened
from docause.design.costs import Costs, read_costs
from docause.discovery.result import Discovery
from docause.formats.objects import Model, graph_of

if TYPE_CHECKING:
    from docause.design.studies.record import StudyRecord
    from docause.tables.table import Table


def learned_or_given(opened: Opened, options: Options, *, streams: bool = False) -> Model:
    """The source's model. A verb that `streams` can do without the rows of a large data set."""
    if opened.dataset is not None:
        from docause.streams.learning import learn_dataset

        settings, progress = options.settings, options.progress
        return learn_dataset(
            opened.dataset,
            settings,
            with_rows=not streams,
            in_blocks=opened.in_blocks,
            progress=progress,
        )
    if opened.study is not None:
        return opened.study.learn(progress=options.progress, **options.stated_settings)
    if opened.model is None:
        from docause.discovery.pipeline import learn_encoded

        return learn_encoded(opened.rows(), options.settings, progress=options.progress)
    graph = graph_of(opened.model)
    # A semi-Markovian model allowed for hidden causes, even if all were ruled out.
    allowed_for = graph.kind == "admg" or graph.has_hidden_causes
    options.refuse_learning(but=("hidden_causes",) * allowed_for)
    return opened.model


def rows_with(model: Model, opened: Opened) -> Table | None:
    """The rows that were given to go with a model, or else those that it was learned from."""
    if opened.data is None:
        return model.table if isinstance(model, Discovery) else None
    from docause.discovery.preparing.one_hot import with_variables
    from docause.tables.lags import with_lags

    nodes = graph_of(model).nodes
    return with_lags(with_variables(opened.data, nodes), nodes)


def costs_for(model: Model, costs: Any, record: StudyRecord | None = None) -> Costs:
    """The costs of a model's variables, by default its study's. Set-aside ones may be listed."""
    if costs is None and record is not None:
        costs = record.costs
    ignored = model.set_aside if isinstance(model, Discovery) else ()
    return read_costs(costs, graph_of(model).nodes, ignored=ignored)
