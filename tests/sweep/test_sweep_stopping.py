"""Sweeps in this process that are interrupted, hang, or run beside each other."""

import os
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest
from oracles import assert_same_rows

import narxsweep
from narxsweep import NarxsweepError, NarxsweepWarning, load_results
from narxsweep.sweep.execution import backlog, run_timer
from narxsweep.sweep.execution.executor import OutOfMemory
from narxsweep.sweep.execution.local_executor import LocalExecutor

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp")]

ENDLESS = ["algorithm=sweep_plugins.Endless", "seed=range(6)"]
SWARM = ["algorithm=abc", "dataset=s2", "terms.degree=2", "algorithm.iterations=30", "seed=range(20)"]


def run_sweep(*overrides, directory="out"):
    return narxsweep.run_sweep("basic", ["executor=local", f"results_dir={directory}", *overrides])


def send_signal_when_exists(path, signal_number):
    def wait_and_send():
        deadline = time.monotonic() + 200
        while not Path(path).exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.3)
        os.kill(os.getpid(), signal_number)

    (thread := threading.Thread(target=wait_and_send)).start()
    return thread


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("catches_interrupts", ["false", "true"])
def test_signal_stops_the_sweep_cleanly(signal_number, catches_interrupts):
    grid = [*ENDLESS, f"algorithm.catches_interrupts={catches_interrupts}"]
    with pytest.warns(NarxsweepWarning, match="time limit"):
        statuses = run_sweep(*grid, "executor.time_limit=0.1", directory="limited").runs["status"].tolist()
    Path("endless").unlink()
    threads, handlers = set(threading.enumerate()), list(map(signal.getsignal, [signal_number, signal.SIGALRM]))
    sender = send_signal_when_exists("endless", signal_number)
    with pytest.raises(KeyboardInterrupt):
        run_sweep(*grid, f"seed={statuses.index('ok')},{statuses.index('failed')}")
    sender.join()
    assert load_results("out").runs["status"].tolist() == ["ok"]
    assert (
        set(threading.enumerate()) <= threads
        and list(map(signal.getsignal, [signal_number, signal.SIGALRM])) == handlers
    )


def test_interrupt_in_compiled_code_does_not_affect_the_next_sweep():
    run_sweep(*SWARM, directory="clean")
    sender = send_signal_when_exists("stopped/manifest.json", signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run_sweep(*SWARM, "algorithm.iterations=1000000", directory="stopped")
    sender.join()
    run_sweep(*SWARM)
    assert_same_rows(Path("out"), Path("clean"))


def test_concurrent_sweeps_share_no_scratch_memory():
    run_sweep(*SWARM, directory="clean")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda directory: run_sweep(*SWARM, directory=directory), "abc"))
    for directory in "abc":
        assert_same_rows(Path(directory), Path("clean"))


def test_time_limit_requires_the_main_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(NarxsweepError, match="needs the main thread"):
        pool.submit(run_sweep, "executor.time_limit=1").result()


def test_endless_run_is_reported_and_stopped(monkeypatch):
    monkeypatch.setattr(run_timer, "SLOW_SECONDS", 0.2)
    with pytest.warns(NarxsweepWarning) as caught:
        runs = run_sweep(*ENDLESS, "executor.time_limit=0.4").runs
    stopped = runs[runs["status"] == "failed"]
    assert 0 < len(stopped) < 6 and set(stopped["error"]) == {"The run was stopped at the time limit of 0.4 s."}
    [message] = [str(warning.message) for warning in caught if "still running" in str(warning.message)]
    assert stopped["run_id"].iloc[0] in message and "Endless" in message


def test_time_limit_stops_compiled_code():
    with pytest.warns(NarxsweepWarning, match="time limit"):
        runs = run_sweep(*SWARM, "algorithm.iterations=1000000,5", "seed=0", "executor.time_limit=0.3").runs
    assert runs["status"].tolist() == ["failed", "ok"]


@pytest.fixture
def limit_memory(monkeypatch):
    """Make the local executor act as eight workers on a node with memory for only `max_batches` batches."""
    submit, result, in_flight = LocalExecutor.submit, LocalExecutor.get_result, set()

    def set_limit(max_batches):
        def submit_or_kill(self, jobs):
            if len(in_flight) < max_batches:
                future = submit(self, jobs)
            else:
                (future := Future()).set_exception(OutOfMemory())
            in_flight.add(future)
            return future

        monkeypatch.setattr(backlog, "MAX_JOBS", 1)
        monkeypatch.setattr(LocalExecutor, "count_workers", lambda _: 8)
        monkeypatch.setattr(LocalExecutor, "count_slots", lambda _: 8)
        monkeypatch.setattr(LocalExecutor, "submit", submit_or_kill)
        monkeypatch.setattr(
            LocalExecutor, "get_result", lambda self, future: in_flight.remove(future) or result(self, future)
        )

    return set_limit


def test_out_of_memory_reduces_concurrency(limit_memory):
    limit_memory(2)
    with pytest.warns(NarxsweepWarning, match="out of memory") as caught:
        assert run_sweep("algorithm=dma", "dataset.seed=range(12)").runs["status"].tolist() == ["ok"] * 12
    assert "2 batches at once" in str(caught[-1].message)


def test_out_of_memory_at_concurrency_one_aborts_the_sweep(limit_memory):
    limit_memory(0)
    with pytest.warns(NarxsweepWarning), pytest.raises(NarxsweepError, match="even with one run at a time"):
        run_sweep("algorithm=dma", "seed=range(1000)")
