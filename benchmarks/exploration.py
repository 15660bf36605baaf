"""The dashboard in Chromium, a sweep into S3, archives, and users' own searches."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import psutil
from harness import command, duration, get_scratch_directory, table, time_calls

import narxsweep
from narxsweep.compiled import evaluate_mask
from narxsweep.search.algorithms.random import RandomSearch
from sweeps import SHORT_RUNS


def dashboard():
    """It runs after `million_runs`, whose directory it opens if that exists."""
    from browser import open_browser

    command("run", "abc_vs_bpso", "results_dir=explored")
    directories = {"The main study": "explored", "A million runs": "short1000000"}
    with open_browser() as browser:
        measure_dashboard(browser, get_scratch_directory() / "explored")  # warms up the browser and the bytecode cache
        paths = {label: get_scratch_directory() / name for label, name in directories.items()}
        rows = [[label, *measure_dashboard(browser, path)] for label, path in paths.items() if path.exists()]
    return table(["Dashboard", "From the command to the first figure", "A filter", "Server's peak memory"], rows)


def measure_dashboard(browser, directory):
    page, start_time = browser.new_page(viewport={"width": 1366, "height": 768}), time.perf_counter()
    arguments = [sys.executable, "-m", "narxsweep", "dashboard", directory, "--port=0"]
    with psutil.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[1])
            page.wait_for_function("document.querySelector('.errorbar')")
            start_seconds, text = time.perf_counter() - start_time, page.locator("#view table").inner_text()
            page.locator(".filter", has_text="criterion").get_by_role("button").first.click()
            page.get_by_role("option", name="aic").hover()
            start_time = time.perf_counter()
            page.get_by_role("option", name="aic").click()
            page.wait_for_function("text => document.querySelector('#view table').innerText != text", arg=text)
            filter_seconds = time.perf_counter() - start_time
            peak = int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
        finally:
            page.close()
            server.terminate()
    return duration(start_seconds), duration(filter_seconds), f"{peak / 1024:,.0f} MB"


def s3():
    """Each sweep runs beside the server, in its network namespace. The first one only warms both up."""
    from hosts import Host
    from s3_server import S3Server

    def time_sweep(directory, n_runs=100_000):
        start_time, overrides = time.perf_counter(), [f"seed=range({n_runs})", f"results_dir={directory}"]
        process = server.start_process(sys.executable, "-m", "narxsweep", "run", "basic", *SHORT_RUNS, *overrides)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return time.perf_counter() - start_time

    host = Host("storage")
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as server_directory:
            (server := S3Server(host, server_directory)).start()
            time_sweep("s3://bucket/first", 10)
            on_disk, in_s3 = time_sweep(get_scratch_directory() / "on_disk"), time_sweep("s3://bucket/timed")
            server.stop()
    finally:
        host.shut_down()
    row = [duration(on_disk), duration(in_s3), f"{in_s3 / on_disk - 1:+.0%}"]
    return table(["100,000 short runs to disk", "To SeaweedFS on the same two cores", "Difference"], [row])


class SingleMasks:
    def __init__(self, masks):
        self.masks = list(masks)

    def search(self, evaluator, rng):
        for mask in self.masks:
            evaluator(mask)


@numba.njit
def _evaluate_words(scorer, record, words):
    for index in range(len(words)):
        evaluate_mask(scorer, record, words[index : index + 1])


class CompiledSearch:
    def __init__(self, n_masks):
        self.n_masks = n_masks

    def search(self, evaluator, rng):
        words = rng.integers(2**evaluator.n_candidates, size=self.n_masks, dtype=np.uint64)
        _evaluate_words(evaluator.mask_scorer, evaluator.record, words)


def user_searches(n_masks=200_000):
    signals, rows = narxsweep.load_dataset("s2", seed=100).signals, []
    searches = {
        "Python, one mask a call": SingleMasks(np.random.default_rng(0).random((n_masks, 15)) < 0.5),
        "Numba": CompiledSearch(n_masks),
        "The built-in `random`": RandomSearch(samples=n_masks),
    }
    for label, search in searches.items():
        seconds = time_calls(lambda s=search: narxsweep.fit(None, signals, ny=2, nu=2, degree=2, algorithm=s))[0]
        rows.append([label, duration(seconds / n_masks)])
    return table(["200,000 random subsets of 15 candidates", "An evaluation"], rows)
