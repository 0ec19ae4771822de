"""docause inside other programs: on threads, after a fork, and installed where it can't write."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import docause
from docause.demo.greenhouse import save_files

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's limits")

QUERY = "P(Yield=high | do(Fungus=present))"
LOOP = f"""
import docause

def loop(_=None):
    network = docause.load("greenhouse.bif")
    docause.write_table(network.sample(500, do={{"Roots": None}}), name := f"run{{_}}.csv")
    found = docause.learn(["observed.csv", name])
    answer = docause.ask(found, {QUERY!r})
    targets = [one.targets for one in docause.plan(found)]
    return found.graph.edges, answer.value, answer.interval, targets, network.marginals()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    save_files(tmp_path, 0)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_that_start_together_get_the_result_of_one(folder):
    program = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(loop, range(4)))
print(results == [loop()] * 4)
"""
    assert python(LOOP + program) == "True\n"


def test_threads_may_share_a_table_a_result_and_a_network(folder):
    table, network = docause.read_table("observed.csv"), docause.load("greenhouse.bif")
    found = docause.learn(table)

    def work(seed):
        state = ("low", "high")[seed % 2]
        return (
            docause.learn(table, seed=seed, method=("order", "pc", "ges")[seed % 3]).graph,
            docause.ask(found, QUERY, seed=seed).rows,
            found.why("Roots", "Yield"),
            [network.marginals({"Yield": state}) for _ in range(50)],
        )

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(work, range(12)))
    assert together == list(map(work, range(12)))


@linux_only
def test_forked_workers_get_the_result_of_their_parent(folder):
    program = """
import multiprocessing

def files(name):
    table = docause.read_table("observed.csv")
    docause.save(table, f"{name}.parquet")
    docause.save(plan := docause.plan(table.to_pandas(), costs="costs.csv"), f"{name}.csv")
    study = docause.Study.init(name, f"{name}.parquet", costs="costs.csv")
    study.add(docause.load("greenhouse.bif").sample(500, do={"Roots": None}))
    try:
        docause.read_table("costs.csv", intervened="nothing")
    except docause.InputError as error:
        return loop(name), plan.to_pandas().shape, docause.learn(name).graph.edges, str(error)

before = files("parent")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(before is not None and pool.apply_async(files, ["child"]).get(120) == before)
"""
    assert python(LOOP + program) == "True\n"


def _installed_copy(folder):
    """Our source where nothing can be cached, even by root: a file stands in each folder's way."""
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(docause.__file__).parent, folder / "site/docause", ignore=ignore)
    for package in list(copy.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (folder / "home").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(folder / "home"))
    return copy, homes | {"PYTHONPATH": str(copy.parent)}


SAMPLE = """
import docause
rows = docause.load("greenhouse.bif").sample(100)
print(rows["Yield"].codes.sum())
"""


@linux_only
def test_it_runs_where_nothing_can_be_written(folder):
    copy, environment = _installed_copy(folder)
    before = sorted(folder.rglob("*"))
    printed = python(SAMPLE + "print(docause.__file__)", **environment)
    assert printed == f"{python(SAMPLE)}{copy / '__init__.py'}\n"
    assert sorted(folder.rglob("*")) == before


@linux_only
def test_a_full_disk_costs_only_time(folder):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert python(full + SAMPLE, NUMBA_CACHE_DIR=str(folder / "cache")) == python(SAMPLE)
    assert python(SAMPLE, NUMBA_CACHE_DIR=str(folder / "cache")) == python(SAMPLE)


DAMAGES = [
    lambda code: code[: len(code) // 2],
    lambda code: b"",
    lambda code: bytes(len(code)),
    lambda code: code[:3] + bytes([code[3] ^ 1]) + code[4:],
    lambda code: code[:900] + bytes([code[900] ^ 16]) + code[901:],
]
COMPILED = """
from docause.base.threads import compiling
compiled, compiling.set = [], lambda: compiled.append(1)
from docause.native.entries import Entry
from docause.native.kernel import kernel
""" + "".join(
    f"@{kind}\ndef {kind}{n}(x: int) -> float: return x * {n}.0\nprint({kind}{n}(2))\n"
    for kind in ("kernel", "Entry")
    for n in range(len(DAMAGES))
)


def test_damaged_machine_code_mends_itself(tmp_path):
    (tmp_path / "compiled.py").write_text(COMPILED)
    paths = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{Path(docause.__file__).parents[1]}"}

    def run():
        program = "import compiled; print(bool(compiled.compiled))"
        *values, compiled = python(program, NUMBA_CACHE_DIR=str(tmp_path), **paths).split()
        assert values == 2 * [str(2.0 * n) for n in range(len(DAMAGES))]
        return compiled == "True"

    assert run()
    files = sorted(tmp_path.rglob("*Entry*.nbc")) + sorted(tmp_path.rglob("*kernel*.nbi"))
    damaged = [damage(file.read_bytes()) for file, damage in zip(files, 2 * DAMAGES, strict=True)]
    for file, code in zip(files, damaged, strict=True):
        file.write_bytes(code)
    assert run()
    assert not run()
    assert all(file.read_bytes() != code for file, code in zip(files, damaged, strict=True))


def test_machine_code_is_renewed_when_a_file_that_it_draws_on_changes(folder):
    copy = shutil.copytree(
        Path(docause.__file__).parent,
        folder / "site/docause",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (copy / "adding.py").write_text(
        "\nfrom docause.native.kernel import kernel\nfrom docause.step import STEP\n"
        "@kernel\ndef add(x): return x + STEP\n"
    )
    for step in (1, 20):
        (copy / "step.py").write_text(f"STEP = {step}")
        added = python("from docause.adding import add; print(add(0))", PYTHONPATH=str(copy.parent))
        assert added == f"{step}\n"
