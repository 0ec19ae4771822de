"""Filling missing cells by stochastic structural EM (Friedman 1998; Celeux and Diebolt 1985).

Search for a DAG on the filled table, draw the cells again from that DAG, and repeat. Every family
is then scored on the same rows. Cells are taken to be missing at random.
"""

from dataclasses import replace
from operator import and_

import numpy as np
from numpy.typing import NDArray

from docause.base.threads import Progress, silent
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem, learn_by_score
from docause.discovery.missing_values.measured import Measured
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.order_search.search import search_orders
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import Relation, members, node_set
from docause.graphs.pdag import Pdag
from docause.models.imputation import Imputer, measuring_regimes
from docause.stats.protocols import Score
from docause.stats.scores.scores import Scorer
from docause.stats.shapes import is_gaussian
from docause.stats.subsampling import sampled, sampled_rows
from docause.tables.table import Categorical, Regime, Table

_EFFORTS: tuple[int, ...] = (0, 1, 0)
_SWEEPS = 4
_FEW_GAPS = 0.2
"""EM converges at the rate of the missing share. Below this in every column, half the steps do."""
_AMPLE_ROWS = 2000
"""Among fewer, the draws are noisy and the steps are cheap."""
_ROWS, _CURVED_ROWS = 8000, 1500
"""The rows that find the DAG from which cells are drawn, if no column is mostly missing."""
_LEAST_WHOLE_ROWS = 30
_FIRST_DEPTH = 2


def has_missing_cells(table: Table) -> bool:
    """Whether any cell is missing."""
    return any(
        column.codes.min() < 0 if isinstance(column, Categorical) else column.missing.any()
        for column in table.columns
    )


def fill_missing_cells(
    table: Table,
    constraints: Constraints,
    scorer: Scorer,
    settings: Settings,
    progress: Progress = silent,
) -> tuple[Table, Relation]:
    """The filled table, and the DAG that its missing cells were drawn from.

    Of many rows a sample finds that DAG, since an edge too weak to show there hardly moves a draw.
    """
    curved, generator = not is_gaussian(table), np.random.default_rng(settings.seed)
    measured = 1 - max(column.missing.mean() for column in table.columns)
    most = int((_CURVED_ROWS if curved else _ROWS) / max(min(1.5 * measured, 1), 1e-9))
    sample = sampled(table, most) if len(table) > 1.5 * most else table
    imputer = Imputer(sample, generator, curved=curved)
    dag = _settle(imputer, sample, constraints, scorer, settings, progress)
    if sample is not table:
        progress("filling missing cells", 0, 0)
        imputer = Imputer(table, generator, curved=curved)
        imputer.run(dag, 3 * _sweeps(table), fit_on=sampled_rows(table, 8 * most))
    return imputer.filled(), dag


def _sweeps(table: Table) -> int:
    lacking = max(column.missing.mean() for column in table.columns)
    return _SWEEPS // 2 if lacking < _FEW_GAPS and len(table) >= _AMPLE_ROWS else _SWEEPS


def _settle(
    imputer: Imputer,
    table: Table,
    constraints: Constraints,
    scorer: Scorer,
    settings: Settings,
    progress: Progress,
) -> Relation:
    """Search and draw in turn, and return the last DAG.

    The first DAG must not come from filled cells, whose noise would call for edges that then
    support themselves. It comes from the regimes that measured every column, or else from PC.
    """
    measuring, sweeps = measuring_regimes(table), _sweeps(table)
    whole = np.flatnonzero(np.logical_and.reduce(measuring)[table.regime_codes])
    if _LEAST_WHOLE_ROWS <= len(whole) < len(table):
        dag = _from_whole_rows(table.take(whole), constraints, scorer, settings)
        dag = _turned_by_responses(dag, table, constraints, scorer)
        constraints, efforts = _open_to_news(constraints, dag, measuring), _EFFORTS[-1:]
        imputer.run(dag, 4 * _SWEEPS, fit_on=whole)
    else:
        rough = _search(scorer(imputer.filled()), constraints, settings, None, 0)
        dag = _tested_dag(table, constraints, rough)
        efforts = _EFFORTS if sweeps == _SWEEPS else _EFFORTS[:-1]
        imputer.run(dag, 2 * sweeps)
    for done, effort in enumerate(efforts, start=1):
        filled = imputer.filled()
        measured = Measured(table, filled, scorer)
        seeded = replace(settings, seed=settings.seed + done)
        dag = _search(scorer(filled), constraints, seeded, dag, effort)
        dag = measured.mended(dag, constraints, adds=done < len(_EFFORTS))
        imputer.run(dag, 2 * sweeps if measured.incomplete else sweeps)
        progress("filling missing cells", done, len(efforts))
    return dag


def _from_whole_rows(
    core: Table, constraints: Constraints, scorer: Scorer, settings: Settings
) -> Relation:
    """A DAG of the class that these rows give on their own, found with the full effort."""
    start = None
    if has_missing_cells(core):
        core, start = fill_missing_cells(core, constraints, scorer, settings)
    problem = Problem(scorer(core), constraints, *experiments_shown(core, incomplete=False), start)
    plain = Settings(effort=settings.effort, seed=settings.seed, jobs=settings.jobs)
    return (
        learn_by_score(problem, plain, silent).graph.to_pdag().extension() or constraints.required
    )


def _open_to_news(
    constraints: Constraints, dag: Relation, measuring: NDArray[np.bool_]
) -> Constraints:
    """New edges only between columns that an experiment of few columns measured together."""
    joined = Pdag.directed(dag).adjacent
    for columns in measuring.T:
        measured = 0 if columns.all() else node_set(np.flatnonzero(columns))
        for node in members(measured):
            joined[node] |= measured
    return replace(constraints, allowed=list(map(and_, constraints.allowed, joined)))


def _search(
    score: Score, constraints: Constraints, settings: Settings, start: Relation | None, effort: int
) -> Relation:
    return search_orders(
        score,
        allowed=constraints.allowed,
        required=constraints.required,
        order=constraints.order,
        effort=0 if settings.effort == 0 else effort,
        seed=settings.seed,
        jobs=settings.jobs,
        start=start,
        samples=0,
    ).parents


def _tested_dag(table: Table, constraints: Constraints, rough: Relation) -> Relation:
    """A DAG by PC, each of whose tests uses the rows that hold its few variables.

    Only the edges of `rough`, which came from noisy filled cells and has too many, are tested.
    """
    from docause.discovery.constraint_based.pc import learn_pc
    from docause.stats.independence.independence import make_test

    allowed = list(map(and_, constraints.allowed, Pdag.directed(rough).adjacent))
    required = constraints.required
    found = learn_pc(make_test(table), Constraints(allowed, required), depth=_FIRST_DEPTH)
    return found.graph.to_pdag().extension() or required


def _turned_by_responses(
    dag: Relation, table: Table, constraints: Constraints, scorer: Scorer
) -> Relation:
    """The member of the DAG's class that best agrees with what moved in each experiment.

    Filled cells would back whichever direction they were drawn from, so the first one matters.
    """
    index = {name: node for node, name in enumerate(table.names)}
    pdag = essential(dag, experiments_shown(table, incomplete=True)[0], constraints.known)
    evidence: dict[tuple[int, int], float] = {}
    for code, regime in enumerate(table.regimes):
        targets = node_set(index[name] for name in regime.cut + regime.shifted if name in index)
        for target in members(targets):
            for other in members(pdag.neighbours[target] & ~targets):
                response = _response(table, code, target, other, scorer)
                evidence[target, other] = evidence.get((target, other), 0) + response
                evidence[other, target] = -evidence[target, other]
    for (cause, effect), weight in sorted(evidence.items(), key=lambda item: -item[1]):
        if weight > 0 and pdag.neighbours[cause] >> effect & 1:
            pdag.orient(cause, effect)
            pdag.apply_meek_rules(1 << cause | 1 << effect)
    return pdag.extension() or dag


def _response(table: Table, code: int, target: int, other: int, scorer: Scorer) -> float:
    """The evidence that in one experiment `other` followed the target or left its usual range."""
    pair = table.select([table.names[target], table.names[other]])
    present = ~(pair.columns[0].missing | pair.columns[1].missing)
    inside = present & (table.regime_codes == code)
    untouched = np.array([not (r.cut or r.shifted) for r in table.regimes])
    outside = present & untouched[table.regime_codes]
    if not inside.any():
        return 0.0

    def fit(rows: NDArray[np.bool_], parents: list[int]) -> float:
        return scorer(Table.of(pair.take(rows).columns, Regime())).family(1, parents)

    followed = fit(inside, [0]) - fit(inside, []) if table.regimes[code].cut else -np.inf
    switch = Categorical("", ("usual", "experiment"), inside.astype(np.int16))
    both = scorer(Table.of([switch, pair.columns[1]]).take(inside | outside))
    moved = both.family(1, [0]) - both.family(1, []) if outside.any() else -np.inf
    return round(best, 4) if np.isfinite(best := max(followed, moved)) else 0.0
