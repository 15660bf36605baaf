import io
import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import psutil
import pytest
from browser import open_browser

import narxsweep
from narxsweep.analysis.filtering import FilteredRuns
from narxsweep.dashboard.app import VIEWS

STUDY = ["executor=local", "criterion=bic,aic", "preprocessing=pp1,pp4", "seed=range(3)"]
MARKUP = "<a href='http://127.0.0.1:1'>x</a>"
FAILING_SEARCH = f"""
import pathlib, time

class Search:
    def __init__(self, label: str = "", pause: float = 0.0):
        self.pause = pause

    def search(self, evaluator, rng):
        time.sleep(self.pause)
        if rng.random() < 0.3:
            raise ValueError({MARKUP!r})
        evaluator(rng.random((20, evaluator.n_candidates)) < 0.5)

pathlib.Path("imported").touch()
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return narxsweep.run_sweep("abc_vs_bpso", [*STUDY, f"results_dir={tmp_path_factory.mktemp('study')}"])


@contextmanager
def start_dashboard(directory):
    command = [sys.executable, "-m", "narxsweep", "dashboard", str(directory), "--port=0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[1]
        finally:
            process.terminate()


@contextmanager
def open_dashboard(directory):
    """Yield the page. Afterwards, check that it had no script error and made no request to another origin."""
    with start_dashboard(directory) as (_, url), open_browser() as browser:
        page, errors, requests = browser.new_page(viewport={"width": 1366, "height": 768}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("response", lambda response: response.status >= 500 and errors.append(response.url))
        page.on("request", lambda request: requests.append(request.url))
        page.set_default_timeout(90_000)
        page.goto(url)
        yield page
        assert errors == []
        assert [each for each in requests if not each.startswith((url.partition("?")[0], "data:", "blob:"))] == []


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_filters_equal_a_mask_of_the_runs(study):
    runs, view = study.runs, FilteredRuns(study.directory)
    assert list(view.list_filter_options()) == ["algorithm", "preprocessing", "criterion", *list_swept_settings(study)]
    selected = view.filter_runs({"criterion": ["aic"], "limit": ["2..5"], "swarm_size": ["10", "30"]})
    mask = (runs["criterion"] == "aic") & runs["swarm_size"].isin([10, 30])
    mask &= runs["limit"].between(2, 5).fillna(True)  # bpso has no limit, so it is kept
    assert selected.select(["run_id"])["run_id"].tolist() == runs["run_id"][mask].tolist()
    expected = runs[mask].groupby("algorithm")["success"].mean().to_dict()
    assert narxsweep.Results.success(selected).set_index("algorithm")["rate"].to_dict() == expected


def list_swept_settings(study):
    return [name for name in study.algorithm_settings if name in ("swarm_size", "iterations", "limit")]


def test_a_filter_gives_the_statistics_of_a_smaller_sweep(study, tmp_path):
    smaller = narxsweep.run_sweep("abc_vs_bpso", [*STUDY, "criterion=aic", f"results_dir={tmp_path}"])
    selected = FilteredRuns(study.directory).filter_runs({"criterion": ["aic"]})
    pd.testing.assert_frame_equal(narxsweep.Results.success(selected), smaller.success())


@pytest.mark.slow
def test_every_view_of_a_finished_sweep(study):
    files = read_files(study.directory)
    with open_dashboard(study.directory) as page:
        page.get_by_text("has finished").wait_for()
        assert "token" not in page.url
        selectors = {"success": ".errorbar", "convergence": ".half .scatterlayer", "parallel": ".parcoords"}
        selectors |= {"importance": ".barlayer .point", "runs": "text=Page 1 of", "run_lengths": "text=have succeeded"}
        for name, (title, _) in VIEWS.items():
            page.locator("nav").get_by_text(title, exact=True).click()
            page.wait_for_selector(f"#view >> {selectors.get(name, 'text=basin of the optimum')}", state="attached")
        page.locator(".filter", has_text="criterion").get_by_role("button").first.click()
        page.get_by_role("option", name="aic").click()
        page.keyboard.press("Escape")
        runs = study.runs[study.runs["criterion"] == "aic"]
        page.get_by_text(f"Download {len(runs):,} runs").wait_for()
        for heading in ("gap", "gap ▲"):
            page.get_by_role("link", name=heading, exact=True).click()
        page.get_by_text("gap ▼").wait_for()
        page.goto(page.url)  # as a bookmark would
        with page.expect_download() as download:
            page.get_by_text(f"Download {len(runs):,} runs").click()
        assert pd.read_csv(io.BytesIO(download.value.path().read_bytes()))["run_id"].tolist() == list(runs["run_id"])
        page.locator("tbody a").first.click()
        page.get_by_alt_text("Predictions").wait_for()
        worst = runs.loc[runs["gap"].idxmax(), "run_id"]
        assert worst in page.url and page.locator("pre").inner_text() == study.model(worst).equation()
    assert read_files(study.directory) == files


@pytest.mark.slow
def test_an_empty_directory_then_a_running_sweep_with_failed_rows(in_tmp):
    (in_tmp / "mine.py").write_text(FAILING_SEARCH)
    labels = f'algorithm.label="{MARKUP}",b'
    overrides = ["algorithm=mine.Search", labels, "algorithm.pause=0.2", "seed=range(20)", "executor=local"]
    (in_tmp / "out").mkdir()
    with open_dashboard(in_tmp / "out") as page:
        page.get_by_text("has no results yet").wait_for()
        with subprocess.Popen([sys.executable, "-m", "narxsweep", "run", "basic", *overrides, "results_dir=out"]):
            page.get_by_text(re.compile("is running.*it needs about")).wait_for()
        (in_tmp / "imported").unlink()
        page.get_by_text("has finished").wait_for()
        page.locator(".choice").get_by_text("label").click()
        page.locator(".xtick", has_text=MARKUP).wait_for()
        page.get_by_text("Show the failed runs").click()
        page.locator("tbody a").first.click()
        assert MARKUP in page.locator("pre.error").inner_text()
        assert page.locator("a[href='http://127.0.0.1:1']").count() == 0
        page.goto(page.url.partition("?")[0] + "?view=runs&f.status=ok")
        page.locator("tbody a").first.click()
        page.get_by_alt_text("Predictions").wait_for()
    assert not (in_tmp / "imported").exists()


@pytest.mark.slow
def test_it_listens_on_loopback_and_needs_the_token(study):
    with start_dashboard(study.directory) as (process, url):
        assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}
        for path in ("", "?token=wrong", "?token=%C3%A9", "runs.csv", "_dash-layout", "assets/style.css"):
            with pytest.raises(HTTPError, match="403"):
                build_opener(ProxyHandler({})).open(url.partition("?")[0] + path)
