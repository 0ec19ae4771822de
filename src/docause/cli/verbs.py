"""The commands learn, plan, ask, report and demo."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from docause.base.errors import InputError
from docause.base.outputs import check_outside_studies, writes
from docause.cli.options import AS_FOUND, USUAL, Json, Learning, Output, Reading
from docause.cli.terminal import progress_bar, show, show_json, tell
from docause.report import text
from docause.tables.options import TableOptions

if TYPE_CHECKING:
    from docause.api.sources import Opened


def demo(
    topic: Literal["sites"] | None = None, /, *, save: Path | None = None, seed: int = 0
) -> None:
    """Run the whole loop on a built-in simulated system.

    Args:
        topic: With `sites`, start three local sites and ask across them.
        save: Instead, write the system, its rows and its costs to this folder.
        seed: Another seed gives other rows.
    """
    if save is not None:
        check_outside_studies(save)
    if topic == "sites":
        from docause.demo import sites

        for paragraph in sites.story(seed) if save is None else sites.commands(save, seed):
            show(paragraph)
        return
    if save is not None:
        from docause.demo.greenhouse import save_files

        show("\n".join(map(str, save_files(save, seed))))
        return
    from docause.demo.story import story

    for paragraph in story(seed):
        show(paragraph)


@writes("output")
def learn(
    sources: list[str],
    /,
    *,
    output: Output | None = None,
    why: Annotated[list[tuple[str, str]] | None, Parameter(metavar="A B")] = None,
    json: Json = False,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Learn a graph, with a confidence for each edge.

    Args:
        sources: A table, or several whose rows belong together.
        output: Also save the graph, as .json, .graph, .dot or another format.
        why: Say why these two variables have the edge that they have, or none.
    """
    from docause.api.learning import learn
    from docause.api.saving import save
    from docause.formats.json.document import to_json

    source = _opened(sources, reading)
    with progress_bar() as progress:
        found = learn(source, progress=progress, **learning.keywords())
    reasons = [{"between": list(pair), "reason": found.why(*pair)} for pair in why or []]
    if output is not None:
        save(found, output)
    tell(note for note in found.notes if note not in source.notes)
    if json:
        show_json(to_json(found) | ({"why": reasons} if reasons else {}))
    else:
        show("\n\n".join([text.discovery_text(found), *(str(r["reason"]) for r in reasons)]))


@writes("output")
def plan(
    sources: list[str],
    /,
    *,
    output: Output | None = None,
    costs: Path | None = None,
    run_cost: float | None = None,
    question: Annotated[str | None, Parameter(name="--for")] = None,
    criterion: str | None = None,
    budget: float | None = None,
    batch: bool = False,
    count: int | None = None,
    max_targets: int | None = None,
    weights: Annotated[tuple[float, float] | None, Parameter(metavar="SET MEASURE")] = None,
    rows: int | None = None,
    chance: float | None = None,
    precision: float | None = None,
    json: Json = False,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Rank the experiments that would settle what is open.

    Args:
        sources: A table, a graph or a study.
        output: Also write the first experiment's run sheet, as .csv or .xlsx.
        costs: A table with the columns variable, intervene, measure, and low and high or levels.
        run_cost: The price of one run, however many variables it sets.
        question: A query to answer, an outcome Y whose drivers to find, or "max E(Y | do(A, B))".
        criterion: information (the default with rows), optimal (the default for a graph),
            expected, maximin, maximax, entropy or random.
        budget: The best set of experiments for this much.
        batch: Fix the whole plan in advance. With --soft, plan soft interventions.
        count: The most experiments in a batch.
        max_targets: Fix the plan in advance, with up to this many targets in one experiment.
        weights: How much the costs of setting and of measuring count.
        rows: The size of every experiment.
        chance: Propose only what has more than this chance of changing the graph or the answer.
        precision: Plan until the question's interval is no wider than this.
    """
    from docause.api.planning import plan

    if output is not None:
        from docause.design.run_sheets import check_sheet_name

        check_sheet_name(output)
    source = _opened(sources, reading, but=("soft",))
    with progress_bar() as progress:
        found = plan(
            source,
            costs=costs,
            run_cost=run_cost,
            question=question,
            criterion=criterion,
            budget=budget,
            batch=batch,
            count=count,
            max_targets=max_targets,
            weights=weights,
            rows=rows,
            chance=chance,
            precision=precision,
            soft=reading.soft,
            progress=progress,
            **learning.keywords(),
        )
    tell(found.notes)
    if output is not None and found:
        found.write_run_sheet(output)
    elif output is not None:
        tell([f"no experiment is proposed, so {output} was not written"])
    show_json(found.to_json()) if json else show(text.plan_text(found))


def ask(
    source: str,
    query: str | None = None,
    /,
    *,
    data: list[str] | None = None,
    each: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    costs: Path | None = None,
    confidence: float = 0.95,
    row_weights: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    estimator: Annotated[str | None, Parameter(metavar="NAME")] = None,
    horizon: int | None = None,
    json: Json = False,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Answer a query such as "P(Y=1 | do(X=1))".

    Args:
        source: A table, a graph, a network or a study.
        query: Such as "P(Y | do(X=1), Z=a)" or "E(Y | do(X=1)) - E(Y | do(X=0))", or
            "max E(Y | do(A, B))" for the best setting. A study's own question by default.
        data: Rows to go with a graph. May be repeated.
        each: A table. Each row gets its own answer, as if its cells stood after "among".
        costs: Costs that rank the experiments which would settle an open answer.
        confidence: The level of the intervals, such as 0.9.
        row_weights: A column of survey weights.
        estimator: The one estimator to use, such as aipw or plug-in.
        horizon: In a series, the cause is held from now on, and the outcome read so many steps on.
    """
    from docause.api.asking import ask
    from docause.design.goals.goal import parse_question

    if query is not None:
        parse_question(query)  # a slip in the query shows before any learning
    keywords = learning.keywords()
    opened = _opened([source], reading, data=data, in_blocks=keywords)
    if query is None and opened.record is not None:
        query = opened.record.question
    if query is None:
        raise InputError('a query is needed, such as "P(Y | do(X))"')
    with progress_bar() as progress:
        found = ask(
            opened,
            query,
            each=each,
            costs=costs,
            confidence=confidence,
            row_weights=row_weights,
            estimator=estimator,
            horizon=horizon,
            progress=progress,
            **keywords,
        )
    show_json(found.to_json()) if json else show(text.answer_text(found))


@writes("output")
def report(
    sources: list[str],
    /,
    *,
    output: Output,
    ask: list[str] | None = None,
    question: Annotated[str | None, Parameter(name="--for")] = None,
    explain: Annotated[list[str] | None, Parameter(metavar="OUTCOME")] = None,
    data: list[str] | None = None,
    costs: Path | None = None,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Write one HTML page with the graph, answers and next experiments.

    Args:
        sources: A table, a graph, a network or a study.
        output: The page to write.
        ask: A query to answer. May be repeated.
        question: A query to answer, and to plan for.
        explain: An outcome whose drivers to show or, with --condition, whose change. Repeatable.
        data: Rows to go with a graph. May be repeated.
        costs: A table with the columns variable, intervene and measure.
    """
    from docause.api.reporting import write_report

    opened = _opened(sources, reading, data=data)
    with progress_bar() as progress:
        write_report(
            opened,
            output,
            queries=ask or [],
            question=question,
            explain=explain,
            costs=costs,
            title=", ".join(Path(source).name for source in sources),
            condition=reading.condition,
            progress=progress,
            **learning.keywords(),
        )


def _opened(
    names: list[str],
    reading: TableOptions,
    *,
    data: list[str] | None = None,
    but: tuple[str, ...] = (),
    in_blocks: dict[str, Any] | None = None,
) -> "Opened":
    """The files, opened before the work starts so that the reader's notes show first.

    A verb that takes a data set `in_blocks` gives its keywords, which say where the passes run.
    """
    from docause.api.options import Options
    from docause.api.sources import open_source

    with progress_bar() as progress:
        progress("reading", 0, 0)
        options = None if in_blocks is None else Options.of(in_blocks | {"progress": progress})
        opened = open_source(names, reading, data=data or None, but=but, in_blocks=options)
    tell(opened.notes)
    return opened
