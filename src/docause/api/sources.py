"""Opening whatever a verb is given, once: a table, a model, a study, a data set or sites."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from docause.base.errors import InputError
from docause.base.files import PARQUET, FilePath, existing_file, extension, holds_parquet
from docause.formats.files import is_model_file, load
from docause.formats.objects import as_model, graph_of, is_model
from docause.graphs.graph import Graph
from docause.tables.options import TableOptions

if TYPE_CHECKING:
    from docause.api.options import Options
    from docause.design.studies.record import StudyRecord
    from docause.design.studies.study import Study
    from docause.formats.objects import Model
    from docause.sites.caller.group import Sites
    from docause.streams.dataset import Dataset
    from docause.tables.table import Table

Source: TypeAlias = Any
"""A path or a list of paths, a frame, one of our values, graph text, or another library's model."""


@dataclass(frozen=True)
class Opened:
    """What a source turned out to be. One of the first five fields is set."""

    model: Model | None = None
    table: Table | None = None
    dataset: Dataset | None = None
    """Parquet files that are large enough to be streamed."""
    study: Study | None = None
    sites: Sites | None = None
    record: StudyRecord | None = None
    """A study's costs, question and budget, which stand in for those that a verb isn't given."""
    data: Table | None = None
    """The rows that were given to go with the graph."""
    in_blocks: bool = False
    """Whether the verb's estimators take a data set block by block."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What there is to say of how its tables were read."""
        return tuple(n for own in (self.table, self.data) if own is not None for n in own.notes)

    def rows(self, known: Collection[str] = ()) -> Table:
        """Its rows or, of a data set that memory can't hold, a sample with a note that says so."""
        if self.table is not None:
            return self.table
        if self.study is not None:
            return self.study.table()
        if self.sites is not None:
            raise InputError("sites keep their rows, so only learn, plan and ask take them")
        if self.dataset is None:
            raise InputError("a table is needed here, but a graph or a network was given")
        from docause.streams.passes import Passes
        from docause.streams.samples import rows_in_memory

        return rows_in_memory(self.dataset, Passes(self.dataset.pieces), 0, known)


def open_source(
    source: Source,
    reading: TableOptions,
    *,
    data: Source = None,
    but: tuple[str, ...] = (),
    in_blocks: Options | None = None,
) -> Opened:
    """A source, and the rows of `data` with their columns spelled as its variables are.

    Where no table is read, options for reading are refused, `but` those that the verb uses itself.
    A verb that takes a data set `in_blocks` gives its options, which say where the passes run.
    """
    if isinstance(source, Opened):
        return source
    opened = _other_than_rows(source)
    if opened is None:
        opened = replace(_rows(source, reading), in_blocks=in_blocks is not None)
    elif data is None:
        refuse_reading(reading, but=but)
    if data is None:
        return opened
    if opened.sites is not None:
        raise InputError("the option data gives rows to a graph, and sites have their own")
    return replace(opened, data=open_table(data, reading, _variables(opened), in_blocks))


def open_table(
    source: Source,
    reading: TableOptions,
    known: Collection[str] = (),
    in_blocks: Options | None = None,
) -> Table:
    """The rows of a source, with columns spelled as in `known` where only letter case differs."""
    opened = source if isinstance(source, Opened) else _other_than_rows(source)
    if opened is not None and opened.study is not None:
        refuse_reading(reading)
    opened = opened or _rows(source, reading, known)
    if opened.dataset is None or in_blocks is None:
        return opened.rows(known)
    from docause.streams.passes import Passes
    from docause.streams.samples import sample_with_blocks

    own = in_blocks.settings
    passes = Passes(opened.dataset.pieces, own.executor, own.jobs, in_blocks.progress)
    return sample_with_blocks(opened.dataset, passes, own.seed)


def open_graph(source: Source) -> Graph:
    """The graph that a source is or holds, without learning one."""
    if isinstance(source, Graph):
        return source
    if (opened := _other_than_rows(source)) and opened.model is not None:
        return graph_of(opened.model)
    if isinstance(source, str | os.PathLike) and opened is None:
        existing_file(source)
    hint = "; from_adjacency makes one of a matrix" * hasattr(source, "shape")
    raise InputError(
        f"a graph is needed here: its text, its file, a learned result or a network{hint}"
    )


def refuse_reading(reading: TableOptions, *, but: tuple[str, ...] = ()) -> None:
    """Refuse options for reading where no table is read, since they would change nothing."""
    for name, usual in vars(TableOptions()).items():
        if getattr(reading, name) != usual and name not in but:
            raise InputError(f"the option {name} applies to a table, and this source is not one")


def _other_than_rows(source: Source) -> Opened | None:
    if isinstance(source, list | tuple):
        others = ((one, _other_than_rows(one)) for one in source if not isinstance(one, dict))
        name, opened = next(((one, own) for one, own in others if own), (None, None))
        if opened and len(source) > 1:
            raise InputError(f"{name}: is not a table, so it must be the only source")
        return opened
    if is_model(source):
        return Opened(model=as_model(source))
    if isinstance(source, str | os.PathLike):
        return _at_path(source)
    return _sites(source) if _is_ours(source, "sites") else None


def _at_path(path: FilePath) -> Opened | None:
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return _study(path)
    if extension(path) == ".toml":
        return _sites(path)
    return Opened(model=load(path)) if is_model_file(path) else None


def _study(folder: FilePath) -> Opened | None:
    """Any folder but one of Parquet parts is meant as a study. A `Study` is a path too."""
    from docause.design.studies.storage import is_study
    from docause.design.studies.study import Study

    if not is_study(folder) and holds_parquet(folder):
        return None
    study = folder if isinstance(folder, Study) else Study(folder)
    return Opened(study=study, record=study.status())


def _sites(source: Source) -> Opened:
    from docause.sites.caller.group import Sites

    if not isinstance(source, Sites | str | os.PathLike):
        raise InputError(f"a verb takes a group of sites, not a {type(source).__name__}; see Sites")
    return Opened(sites=source if isinstance(source, Sites) else Sites(source))


def _rows(source: Source, reading: TableOptions, known: Collection[str] = ()) -> Opened:
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(map(_is_parquet, paths)) and not (reading.time or reading.unit):
        from docause.streams.dataset import open_dataset

        if (dataset := open_dataset(paths, reading, known)).is_streamed(known):
            return Opened(dataset=dataset)
    return Opened(table=_read(source, reading, known))


def _read(source: Source, reading: TableOptions, known: Collection[str]) -> Table:
    from docause.tables.table import Table

    if isinstance(source, Table) and replace(reading, soft=False) == TableOptions():
        return source
    from docause.tables.reading import read_structured

    return read_structured(source, reading, known)


def _variables(opened: Opened) -> Collection[str]:
    if opened.model is not None:
        return graph_of(opened.model).nodes
    if opened.record is not None:
        return opened.record.costs.variables
    return opened.table.names if opened.table is not None else ()


def _is_ours(source: Source, folder: str) -> bool:
    """Whether a value comes from one of our folders, told without importing that."""
    return type(source).__module__.startswith(f"docause.{folder}.")


def _is_parquet(source: Source) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and (os.path.isdir(source) or Path(source).suffix.lower() in PARQUET)  # noqa: PTH112
