"""No output replaces one of its run's inputs, or lands inside a study.

A call that writes declares so with `writes`. Every reader passes its file to `check_input`, so a
file that is only named inside another, such as a site's token, is guarded too. In Python a run
takes several calls, so a result of a function that `reads` keeps its inputs. A table that is
written back to its file is no such result: that is an edit.
"""

import inspect
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from functools import wraps
from itertools import combinations
from pathlib import Path
from typing import ParamSpec, TypeVar

from docause.base.errors import InputError
from docause.base.shown import Shown

FilePath = str | os.PathLike[str]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_READ_LATE = ("costs", "knowledge")
"""The arguments in which text is a path, and which may be read only once the work has begun."""

_outputs: ContextVar[tuple[FilePath, ...]] = ContextVar("outputs", default=())
_inputs: ContextVar[list[Path] | None] = ContextVar("inputs", default=None)
_origins: dict[int, list[Path]] = {}
"""By the identity of each living result, the files that it was made from."""


def reads(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Remember which files a function's result was made from, so that saving it replaces none."""

    @wraps(function)
    def remembering(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
        token = _inputs.set(paths := _made_from([*given, *named.values()]))
        try:
            result = function(*given, **named)
        finally:
            _inputs.reset(token)
        if paths and id(result) not in _origins:
            _origins[id(result)] = paths
            weakref.finalize(result, _origins.pop, id(result))
        return result

    return remembering


def _made_from(values: Iterable[object]) -> list[Path]:
    listed = (own if isinstance(own, list | tuple) else [own] for own in values)
    return [path for own in listed for one in own for path in _origins.get(id(one), ())]


def writes(*names: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Declare which arguments of a function are files that it writes, and check them first."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def guarded(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
            arguments = inspect.signature(function).bind(*given, **named).arguments
            arguments.update(named)
            own = [path for name in names if (path := arguments.pop(name, None)) is not None]
            for path in own:
                check_output(path)
            for one, other in combinations(own, 2):
                if _same_file(one, other):
                    raise InputError(f"{other}: is named for two outputs; choose another name")
            token = _outputs.set((*_outputs.get(), *own))
            try:
                for origin in _made_from(v for v in arguments.values() if isinstance(v, Shown)):
                    check_input(origin)
                for name, value in arguments.items():
                    for path in _paths(name, value):
                        check_input(path)
                return function(*given, **named)
            finally:
                _outputs.reset(token)

        return guarded

    return decorate


def check_input(path: FilePath) -> None:
    """Refuse to read a file that this run is going to write."""
    if (inputs := _inputs.get()) is not None:
        inputs.append(_real(path))
    for output in _outputs.get():
        if _same_file(output, path):
            alias = "" if Path(output) == Path(path) else f" (as {os.fspath(path)})"
            raise InputError(
                f"{output}: is one of this run's inputs{alias}; choose another name for the output"
            )


@contextmanager
def going_on_from_outputs() -> Iterator[None]:
    """Within this, a run may read an output whose content it is going to keep."""
    token = _outputs.set(())
    try:
        yield
    finally:
        _outputs.reset(token)


def outputs_within(folder: FilePath) -> list[FilePath]:
    """The files that this run is going to write in a folder or below it."""
    return [
        output
        for output in _outputs.get()
        if any(_same_entry(above, folder) for above in _real(output).parents)
    ]


def check_output(path: FilePath) -> None:
    """Refuse a path at which no file can or should be written."""
    check_outside_studies(path)
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise InputError(f"{path}: is a folder, not a file")
    if not os.path.isdir(_real(path).parent):  # noqa: PTH112
        raise InputError(f"{path}: the folder {Path(path).parent} does not exist")


def check_outside_studies(path: FilePath) -> None:
    """Refuse a study or a place inside one, whether a link leads into the study or out of it."""
    named_in = _real(Path(path).parent) if os.path.islink(path) else _real(path)  # noqa: PTH114
    for folder in (*_real(path).parents, named_in, *named_in.parents):
        if os.path.isfile(folder / "study.json") and os.path.isdir(folder / "tables"):  # noqa: PTH112, PTH113
            raise InputError(
                f"{path}: is inside the study {folder}, which only the study's own commands "
                "change; choose a place outside it"
            )


def _paths(name: str, value: object) -> Iterator[FilePath]:
    """The paths in an argument, which may be a list or a dataclass of options."""
    if is_dataclass(value):
        named = [(field.name, getattr(value, field.name)) for field in fields(value)]
    else:
        named = [(name, one) for one in (value if isinstance(value, list | tuple) else [value])]
    for key, one in named:
        if isinstance(one, os.PathLike) or (isinstance(one, str) and key in _READ_LATE):
            yield one


def _same_file(output: FilePath, other: FilePath) -> bool:
    """A pipe or a terminal can be read and written at once, and loses nothing."""
    is_device = os.path.exists(output) and not os.path.isfile(output)  # noqa: PTH110, PTH113
    return not is_device and _same_entry(output, other)


def _same_entry(one: FilePath, other: FilePath) -> bool:
    try:
        return _real(one).samefile(_real(other))
    except OSError:  # a file that is yet to be made
        return _real(one) == _real(other)


def _real(path: FilePath) -> Path:
    return Path(os.path.realpath(path))
