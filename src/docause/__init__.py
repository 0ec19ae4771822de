"""From a table to a causal answer: learn the graph, plan an experiment, ask what if.

`__init__.pyi` lists the public names. Each is imported on first use, so that work on graphs alone
never loads the numeric libraries.
"""

import lazy_loader

from docause.base import forks as _forks  # noqa: F401 (it must see every fork)
from docause.base import shown as _shown
from docause.graphs import text as _text


def _views() -> _shown.Views:
    from docause.report import views

    return views


def _graph_in(source: str) -> object:
    from docause.formats.graphs import pasted

    return pasted.read(source)


_shown.Shown.load_views = _views
_text.read_any = _graph_in
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
