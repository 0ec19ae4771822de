"""From a data set that outgrows memory to a class of graphs.

Counts and moments add up over pieces, so where they are all that a learner needs, all rows decide.
Whatever needs single rows is done on the whole table if that fits in memory, or else on a sample.
"""

from dataclasses import replace
from functools import partial

from docause.base.errors import InputError, unknown_name
from docause.base.threads import Progress, silent
from docause.discovery.amending import amended
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem
from docause.discovery.missing_values.measured import Measured
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.missing_values.structural_em import fill_missing_cells
from docause.discovery.pipeline import learn_encoded, learn_from
from docause.discovery.preparing.one_hot import find_one_hot
from docause.discovery.preparing.screening import Screened, check_size, screen
from docause.discovery.result import Discovery
from docause.discovery.score_based import exact
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import Relation
from docause.stats.independence.independence import TESTS
from docause.stats.scores.scores import CATEGORICAL_SCORES, SCORES, make_score
from docause.stats.shapes import is_gaussian
from docause.streams import tasks
from docause.streams.blocks import shuffled, widened
from docause.streams.dataset import MOST_REGRESSED_STATES, Dataset, NeedsRowsError
from docause.streams.evidence import Spreads, StreamedCounts, StreamedRegressions, Summed
from docause.streams.filling import Filling, sweeps_for
from docause.streams.passes import Passes
from docause.streams.samples import guide, rows_in_memory, sample_with_blocks
from docause.streams.schema import Schema, describe
from docause.streams.searching import CURVED, StreamEvidence
from docause.tables.table import Categorical, Regime, Table

MOST_COUNTED_COLUMNS = 300
"""Each pair needs a count table or two, so wider tables are quicker to learn from their rows."""


def learn_dataset(
    dataset: Dataset,
    settings: Settings,
    *,
    with_rows: bool = False,
    in_blocks: bool = False,
    progress: Progress = silent,
) -> Discovery:
    """As `learn_encoded`. A streamed result holds no rows, or `with_rows` a sample of them, which
    leads to all of them if they are taken `in_blocks`."""
    passes = Passes(dataset.pieces, settings.executor, settings.jobs, progress)
    rows = partial(
        sample_with_blocks if in_blocks else rows_in_memory, dataset, passes, settings.seed
    )
    whole = dataset.fits_in_memory and not in_blocks
    if with_rows and whole:
        return learn_encoded(rows(), settings, progress=progress)
    try:
        found = learn_in_passes(dataset, settings, passes)
    except NeedsRowsError as error:
        why = () if whole else (f"{error}, so the graph was not learned in passes",)
    else:
        return _with_table(found, rows()) if with_rows else found
    table = rows()
    found = learn_encoded(replace(table, blocks=None), settings, progress=progress)
    found = replace(found, notes=(*why, *found.notes))
    return replace(found, table=found.table and replace(found.table, blocks=table.blocks))


def learn_in_passes(dataset: Dataset, settings: Settings, passes: Passes) -> Discovery:
    """The class that all rows give, or a NeedsRowsError."""
    check_size(dataset.source, dataset.rows, len(dataset.header))
    _check_options(settings)
    schema, outline = describe(dataset, passes)
    screened = screen(outline, settings.known)
    table, settings = screened.table, replace(settings, executor=None)
    assert table is not None
    _check_columns(table, settings)
    if settings.method == "exact":
        exact.check_size(len(table.columns))
    schema = schema.only(table.names)
    try:
        incomplete = any(coding.has_gaps for coding in schema.codings)
        sample = guide(schema, passes, settings.seed, keep=not incomplete)
        if find_one_hot(sample):
            raise NeedsRowsError("one-hot columns are joined row by row")
        screened = screened._replace(table=sample)
        evidence = (_filled if incomplete else _complete)(schema, passes, screened, settings)
        found = replace(learn_from(evidence, settings), table=None)
    finally:
        passes.everywhere(tasks.forget)
    return amended(found, notes=[f"streamed all {dataset.rows:,} rows in {len(passes.log)} passes"])


def _with_table(found: Discovery, sample: Table) -> Discovery:
    table = sample.select(name for name in found.graph.nodes if name in sample)
    return replace(found, table=table, notes=(*found.notes, sample.notes[-1]))


def _check_options(settings: Settings) -> None:
    _ = settings.known  # a mistake in the knowledge shows before any pass
    if settings.bootstrap:
        raise NeedsRowsError("bootstrap resamples the rows")
    if settings.baseline is not None:
        raise NeedsRowsError("a baseline goes with conditions")
    for kind, name, known in (("score", settings.score, SCORES), ("test", settings.test, TESTS)):
        if name is not None and name not in known:
            raise unknown_name(kind, name, known)
        if name not in (None, *CATEGORICAL_SCORES, "gaussian", "logistic", "g2", "chi2", "fisher"):
            raise NeedsRowsError(f"the {kind} {name} reads single rows")


def _check_columns(table: Table, settings: Settings) -> None:
    states = [column.name for column in table.columns if isinstance(column, Categorical)]
    numbers = [name for name in table.names if name not in states]
    if states and numbers:
        _check_mixed(table, settings)
        return
    if settings.score == "logistic":
        raise NeedsRowsError("the score logistic is streamed only for both kinds of column")
    if len(states) > MOST_COUNTED_COLUMNS:
        raise NeedsRowsError(f"there are over {MOST_COUNTED_COLUMNS} categorical columns")
    if settings.uses_test and table.regimes != (Regime(),):
        raise NeedsRowsError("independence tests compare experiments row by row")
    for name in filter(None, (settings.score, settings.test)):
        if (name in ("gaussian", "fisher")) == bool(states):
            kind = "categorical" if states else "continuous"
            raise InputError(f"{table.source}: the columns are {kind}, which {name} can't take")


def _check_mixed(table: Table, settings: Settings) -> None:
    if settings.uses_test or settings.method == "exact" or settings.score not in (None, "logistic"):
        raise NeedsRowsError("with both kinds of column, only searches by logistic are streamed")
    for column in table.columns:
        if isinstance(column, Categorical) and len(column.states) > MOST_REGRESSED_STATES:
            raise NeedsRowsError(
                f"the column {column.name!r} has over {MOST_REGRESSED_STATES} states beside numbers"
            )


def _complete(
    schema: Schema, passes: Passes, screened: Screened, settings: Settings
) -> StreamEvidence:
    assert screened.table is not None
    sums = _sums(schema, passes, screened.table, screened.constraints, settings)
    return StreamEvidence(schema, passes, sums, screened)


def _filled(
    schema: Schema, passes: Passes, screened: Screened, settings: Settings
) -> StreamEvidence:
    """Structural EM: cells that were drawn without a weak edge would show false ones beside it."""
    sample, limits = screened.table, screened.constraints
    assert sample is not None
    if settings.uses_test:
        raise NeedsRowsError("independence tests leave out missing cells row by row")
    rows, sweeps = widened(sample), sweeps_for(sample, schema.rows())
    mixed = len({isinstance(column, Categorical) for column in rows.columns}) > 1
    scorer = partial(make_score, name="logistic" if mixed else None)
    _, dag = fill_missing_cells(rows, limits, scorer, settings, passes.progress)
    blocks = shuffled(schema, passes, settings.seed)

    def drawn_from(dag: Relation, curved: bool = False) -> StreamEvidence:
        """The sample is filled as the blocks are, so that it shows what they will."""
        fill = Filling(tuple(dag), sweeps, settings.seed, curved)
        own, filled = replace(schema.only(schema.names), fill=fill), fill(rows, 0)
        sums = _sums(own, blocks, filled, limits, settings)
        if isinstance(sums, StreamedRegressions) and sums.curved and not curved:
            return drawn_from(dag, curved=True)
        return StreamEvidence(schema, passes, sums, screened, Measured(sample, filled, scorer))

    first = drawn_from(dag)
    problem = Problem(first.sums.score(), limits, *experiments_shown(sample, incomplete=False))
    better = first.best_dag(problem, settings, silent)
    return first if essential(better) == essential(dag) else drawn_from(better)


def _sums(
    schema: Schema, passes: Passes, sample: Table, limits: Constraints, settings: Settings
) -> Summed | Spreads:
    coded = [isinstance(column, Categorical) for column in sample.columns]
    if all(coded):
        return StreamedCounts(schema, passes, settings, sample)
    stated = [settings.score] * settings.uses_score + [settings.test] * settings.uses_test
    if not any(coded) and (all(stated) or is_gaussian(sample)):
        return Spreads(schema, passes, settings)
    if any(coded):
        sums = StreamedRegressions(schema, passes, settings, widened(sample), limits)
        if sums.sampled and settings.method != "order":
            raise NeedsRowsError("only the order search can leave some families to a sample")
        return sums
    raise NeedsRowsError(CURVED)
