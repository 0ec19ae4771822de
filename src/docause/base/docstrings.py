"""Docstrings that list the keywords which a function passes on."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def lists_keywords(*kinds: type) -> Callable[[Function], Function]:
    """Ends a docstring with these classes' `Attributes:`, which the commands' help shows too."""

    def listing(function: Function) -> Function:
        sections = ((inspect.getdoc(kind) or "").partition("Attributes:")[2] for kind in kinds)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:{''.join(sections)}"
        return function

    return listing
