"""From a table to a causal answer: learn the graph, plan an experiment, ask what if.

`__init__.pyi` lists the public names. Each is imported on first use, so that work on graphs alone
never loads the numeric libraries.
"""

import lazy_loader

from docause.base import forks as _forks  # noqa: F401 (it must see every fork)
from docause.base import shown as _shown


def _views() -> _shown.Views:
    from docause.report import views

    return views


_shown.Shown.load_views = _views
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
