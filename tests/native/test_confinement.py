"""Numba and the dialect of bare pointers stay in one folder."""

import re
from pathlib import Path

import docause

SOURCE = Path(docause.__file__).parent
DIALECT = re.compile(
    r"^ *(from|import) (numba|llvmlite)\b|native(\.| import )dialect|^ *@Entry", re.M
)


def test_only_the_native_folder_uses_numba_or_the_dialect():
    users = [path for path in SOURCE.rglob("*.py") if DIALECT.search(path.read_text("utf-8"))]
    assert SOURCE / "native/order_search/boss.py" in users
    assert [path for path in users if SOURCE / "native" not in path.parents] == []
