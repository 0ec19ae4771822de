"""Numba and the dialect of bare pointers stay in one folder."""

import re
from pathlib import Path

import docause

SOURCE = Path(docause.__file__).parent
DIALECT = re.compile(
    r"^ *(from|import) (numba|llvmlite)\b|native(\.| import )dialect|^ *@(Entry|routine)", re.M
)


def test_only_the_native_folder_uses_numba_or_the_dialect():
    users = [path for path in SOURCE.rglob("*.py") if DIALECT.search(path.read_text("utf-8"))]
    assert SOURCE / "native/order_search/boss.py" in users
    outside = {path.relative_to(SOURCE).as_posix() for path in users}
    assert {name for name in outside if not name.startswith("native/")} <= {
        "base/native.py",
        "discovery/missing_values/partial_experiments.py",
    }
