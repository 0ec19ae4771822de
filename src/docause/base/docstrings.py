"""Docstrings that list the keywords which a function passes on."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_PROGRESS = "\n    progress: Is called with a stage's name, the steps done, and the steps in all."


def lists_keywords(*kinds: type) -> Callable[[Function], Function]:
    """Ends a docstring with these classes' `Attributes:`, which the commands' help shows too.

    A verb that takes more than the options for reading also reports its progress.
    """

    def listing(function: Function) -> Function:
        sections = [(inspect.getdoc(kind) or "").partition("Attributes:")[2] for kind in kinds]
        sections += [_PROGRESS] * (len(kinds) > 1)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:{''.join(sections)}"
        return function

    return listing
