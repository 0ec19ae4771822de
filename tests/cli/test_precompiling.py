"""The processes that share a first run's compiling."""

import os
import pkgutil
import subprocess
import sys

from docause.cli import precompiling
from docause.native.entries import Entry

QUICK = "order_search.candidates:best_pair"
LOADED = """
from docause.native.order_search.candidates import best_pair
best_pair.address
print(best_pair._compiled.cache_hits)
"""


def test_the_listed_entries_exist():
    for name in precompiling.SLOWEST:
        assert isinstance(pkgutil.resolve_name(f"docause.native.{name}"), Entry)


def _started(folder, *entries):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-m", precompiling.__name__, *entries]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment), environment


def test_what_one_process_compiles_another_loads(tmp_path):
    process, environment = _started(tmp_path, QUICK)
    with process:
        assert process.wait() == 0
    assert subprocess.check_output([sys.executable, "-c", LOADED], env=environment).strip() == b"1"


def test_a_process_ends_with_the_command(tmp_path):
    process, _ = _started(tmp_path, *precompiling.SLOWEST)
    process.communicate()
    assert len(list(tmp_path.rglob("*.seal"))) < len(precompiling.SLOWEST)
