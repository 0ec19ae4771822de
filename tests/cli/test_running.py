"""Odd consoles, closed streams, a dying scheduler, and what a long run says of itself."""

import io
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import polars as pl
import pytest

import docause
from docause.base.threads import compiling, map_in_threads
from docause.cli import terminal

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX descriptors and signals")

SPEAKING = """
from docause.cli import main, terminal
@main.app.command
def speak():
    with terminal.progress_bar():
        terminal.tell(["a note"])
    terminal.show("Größe → 温度")
    terminal.show_data("温度\\t\\x1f\\r\\n")
main.main()
"""
SPOKEN = f"Größe → 温度{os.linesep}温度\t\x1f\r\n".encode()


def speak(**options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", SPEAKING, "speak"], check=False, **options)


def test_a_pipe_gets_utf_8_whatever_the_console():
    assert speak(env=os.environ | {"PYTHONIOENCODING": "cp1252"}).stdout == SPOKEN


@posix
def test_a_closed_standard_error_leaves_the_result_whole():
    reader, writer = os.pipe()
    os.close(reader)
    for done in (speak(stderr=writer), speak(preexec_fn=lambda: os.close(2))):
        assert (done.returncode, done.stdout) == (0, SPOKEN)
    os.close(writer)


@posix
def test_a_result_that_cannot_be_written_is_one_message():
    with open(os.devnull, "rb") as unwritable:  # noqa: PTH123
        done = speak(stdout=unwritable)
    assert done.returncode == 1
    assert [line.partition(b":")[0] for line in done.stderr.splitlines()] == [b"note", b"error"]


@posix
def test_a_scheduler_that_dies_is_one_message(tmp_path):
    pytest.importorskip("distributed")
    serving = """
import distributed, sys
cluster = distributed.LocalCluster(
    n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"})
print(cluster.scheduler_address, flush=True)
sys.stdin.read()"""
    using = """
import docause, os
from docause.cli import main
@main.app.command
def use(address: str, scheduler: int):
    cluster = docause.Cluster(address)
    try:
        list(cluster.map(os.kill, [scheduler], [9]))
    finally:
        cluster.on_each_worker(print)
main.main()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", serving], cwd=tmp_path, **pipes) as scheduler:
        address = scheduler.stdout.readline().strip()
        command = [sys.executable, "-c", using, "use", address, str(scheduler.pid)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert done.returncode == 1
    assert done.stderr == f"error: the Dask scheduler at {address} no longer answers\n"


def test_progress_names_the_stage_and_counts_down(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with terminal.progress_bar() as progress:
        for clock.now, done in ((10, 0), (30, 2)):
            progress("searching", done, 8)
        clock.now = 35
        assert progress.read() == ("searching", 0.25, "35 s so far, about 55 s left in this stage")
        progress("searching", 8, 8)
        assert progress.read() == ("working", None, "35 s so far")
        progress("estimating", 0, 0)
        monkeypatch.setattr(compiling, "is_set", lambda: True)
        assert progress.read()[:2] == ("estimating (compiling, on the first run only)", None)


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_long_run_says_what_it_is_doing(monkeypatch, on_terminal):
    said = threading.Event()

    class Errors(io.StringIO):
        def isatty(self):
            return on_terminal

        def write(self, text):
            if "[b]resampling" in text and "so far" in text:
                said.set()
            return super().write(text)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Errors())
    monkeypatch.setattr(terminal, "HEARTBEAT_SECONDS", 0.01)
    with terminal.progress_bar() as progress:
        assert map_in_threads(said.wait, [20], jobs=1, progress=progress, stage="[b]resampling")[0]


def test_a_damaged_page_header_raises_and_does_not_end_the_process(tmp_path):
    """The first page says that it holds -1 values, which a reader may try to allocate."""
    pl.DataFrame({"a": [1.5, None, 2.5]}).write_parquet(
        whole := io.BytesIO(), compression="uncompressed"
    )
    content = bytearray(whole.getvalue())
    content[12] = 1
    (path := tmp_path / "rows.parquet").write_bytes(content)
    with pytest.raises(docause.InputError, match=r"rows\.parquet: not a whole Parquet file"):
        docause.read_table(path)
