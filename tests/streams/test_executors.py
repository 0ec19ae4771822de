"""The same results on threads, on processes, and on a Dask cluster that loses a worker."""

import multiprocessing
import os
import signal
import socket
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import docause
from docause.base import cluster
from docause.cli.main import run
from docause.demo.greenhouse import greenhouse
from docause.design.simulations import simulate_campaigns
from docause.discovery.settings import Settings
from docause.streams import blocks, samples, tasks
from docause.streams.dataset import open_dataset
from docause.streams.learning import learn_in_passes
from docause.streams.passes import Passes
from docause.tables.options import TableOptions
from tests.oracles.parts import mixed, rows, saved, with_gaps


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        pool = docause.Cluster(request.getfixturevalue("client").scheduler.address)
    elif request.param == "threads":
        pool = ThreadPoolExecutor(2)
    else:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool:
        yield pool


def summary(found):
    return found.graph, dict(found.confidences), found.score, found.plausible


@pytest.mark.parametrize("numbers", [False, True])
def test_restarts_give_the_same_anywhere(executor, monkeypatch, numbers):
    table, submit, sent = rows(300, numbers=numbers), executor.submit, []
    monkeypatch.setattr(executor, "submit", lambda *task: sent.append(task) or submit(*task))
    assert summary(docause.learn(table, executor=executor)) == summary(docause.learn(table))
    assert len(sent) > 2


def test_resamples_give_the_same_anywhere(executor):
    table, options = rows(300), {"bootstrap": 4, "effort": 0}
    found = docause.learn(table, executor=executor, **options)
    assert summary(found) == summary(docause.learn(table, **options))


def test_campaigns_give_the_same_anywhere(executor):
    labs = [docause.SimulatedLab(greenhouse(), seed) for seed in range(2)]
    options = {"observed": 500, "most_experiments": 1, "effort": 0}
    outcomes = simulate_campaigns(labs, executor=executor, **options)
    assert outcomes == simulate_campaigns(labs, **options)
    assert all(outcome.steps for outcome in outcomes)


def test_streamed_moments_give_the_same_anywhere(executor, tmp_path):
    folder = saved(tmp_path, rows(9000, numbers=True))
    assert summary(docause.learn(folder, executor=executor)) == summary(docause.learn(folder))


def test_mixed_rows_with_gaps_give_the_same_graph_and_answer_on_dask(client, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 600)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8000)
    folder, query = saved(tmp_path, with_gaps(mixed(16_000))), "E(C | do(B=1))"
    with docause.Cluster(client.scheduler.address) as workers:
        found = docause.learn(folder, executor=workers)
        answer = docause.ask(found.graph, query, data=folder, executor=workers)
    assert found.graph.edges_between("F", "E")
    assert summary(found) == summary(docause.learn(folder, jobs=1))
    assert answer.interval == docause.ask(found.graph, query, data=folder).interval
    assert "all rows, in 2 random blocks" in " ".join(answer.notes)


def test_the_command_takes_an_address(client, tmp_path, capsys):
    folder = str(saved(tmp_path, rows(9000)))
    assert run(["learn", folder, "--json"]) == 0
    alone = capsys.readouterr().out
    assert run(["learn", folder, "--json", "--cluster", client.scheduler.address]) == 0
    assert capsys.readouterr().out == alone


def test_pieces_stay_on_the_workers_and_traffic_ignores_the_rows(client, tmp_path):
    def received(times):
        folder = saved(tmp_path / str(times), *[rows(5000)] * times)
        data, settings = open_dataset([folder], TableOptions()), Settings(method="pc", depth=0)

        def unplug(stage, done, total):
            if "counting" in stage:  # from here on, no worker could read a row again
                for part in folder.iterdir():
                    part.unlink()

        with docause.Cluster(client.scheduler.address) as workers:
            passes = Passes(data.pieces, workers, progress=unplug)
            assert learn_in_passes(data, settings, passes).graph.edges
        return next(one.received for one in passes.log if "counting" in one.stage)

    assert received(4) < 1.5 * received(1)
    assert not any(client.run(lambda: tasks._SHELF._places).values())


def test_a_worker_that_is_killed_midway_changes_nothing(client, tmp_path):
    folder, workers = saved(tmp_path, rows(12_000)), client.run(os.getpid)
    victim = min(workers)

    def kill(stage, done, total):
        if stage.startswith("pass 4") and done == 0:
            os.kill(workers[victim], getattr(signal, "SIGKILL", signal.SIGTERM))

    with docause.Cluster(client.scheduler.address) as executor:
        found = docause.learn(folder, executor=executor, progress=kill)
    assert victim not in client.nthreads()
    assert summary(found) == summary(docause.learn(folder))


def test_without_the_extra_the_option_says_what_to_install(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run(["learn", str(saved(tmp_path, rows(100))), "--cluster", "127.0.0.1:1"]) == 2
    assert "pip install '.[cluster]'" in capsys.readouterr().err


def test_an_address_without_a_scheduler_is_one_message(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "PATIENCE", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(docause.InputError, match="no Dask scheduler answers"):
            docause.Cluster(f"tcp://127.0.0.1:{ours.getsockname()[1]}")
