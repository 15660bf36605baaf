"""Rows are recomputed exactly when something that the user's code read has changed, and the code stays private."""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import h5py
import pandas as pd
import pytest
from paths import TESTS

import narxsweep
from narxsweep import NarxsweepError, NarxsweepWarning, load_results

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_tmp"),
    pytest.mark.filterwarnings("ignore::narxsweep.NarxsweepWarning"),
]

# A search whose result has as many terms as the expression `size` says.
SEARCH = """
import functools, glob, importlib, os
from pathlib import Path
import numpy as np
{top}
class Mine:
    def search(self, evaluator, rng):
        {inside}
        evaluator(np.arange(evaluator.n_candidates) < int({size}))
"""
SECRET = "correct-horse-battery"


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_search(size, top="", inside="", path="mine.py"):
    write_file(path, SEARCH.format(top=top, inside=inside, size=size))


def write_size(name, size):
    if name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file["size"] = size
    elif name.endswith(".parquet"):
        pd.DataFrame({"size": [size]}).to_parquet(name)
    else:
        write_file(name, f"SIZE = {size}" if name.endswith(".py") else str(size))


def run_search(*overrides, directory="out"):
    return narxsweep.run_sweep(
        "basic", ["algorithm=mine.Mine", "executor=local", f"results_dir={directory}", *overrides]
    )


def assert_rows_track_size(set_size, *overrides):
    """Each size gives its own row, only that row counts, and restoring a size reuses its row."""
    seconds = {}
    for size in (2, 3, 2, 3):
        set_size(size)
        run = run_search(*overrides).runs.iloc[0]
        assert run.n_terms == size
        assert seconds.setdefault(size, run.seconds) == run.seconds
        assert load_results("out").select(["n_terms"])["n_terms"].tolist() == [size]


@pytest.mark.parametrize(
    ("file", "top", "inside", "size"),
    [
        ("helper.py", "from helper import SIZE", "", "SIZE"),
        ("helper.py", "", "import helper", "helper.SIZE"),
        ("helper.py", "", "", "importlib.import_module('hel' + 'per').SIZE"),
        ("lab/deep/helper.py", "", "from lab.deep import helper", "helper.SIZE"),
        ("helper.py", "from relay import TWICE", "", "TWICE // 2"),
        ("params.py", "import runpy", "", "runpy.run_path('params.py')['SIZE']"),
        ("size.txt", "SIZE = np.loadtxt('size.txt')", "", "SIZE"),
        ("data/priors/b.txt", "", "", "open(os.path.join('data', 'priors', 'b.txt')).read()"),
        ("mine.json", "", "", "Path(__file__).with_suffix('.json').read_text()"),
        ("ezis", "", "", "open('size'[::-1]).read()"),
        ("size.txt", "load = functools.cache(lambda: np.loadtxt('size.txt'))", "", "load()"),
        ("size.txt", "", "", "open('size.txt', 'r+').read()"),
        ("size.h5", "import h5py", "", "h5py.File('size.h5')['size'][()]"),
        ("size.parquet", "import pyarrow.parquet as pq", "", "pq.read_table('size.parquet')['size'][0].as_py()"),
    ],
)
def test_changed_file_recomputes_runs(file, top, inside, size):
    write_search(size, top, inside)
    write_file("relay.py", "from helper import SIZE\nTWICE = 2 * SIZE")
    assert_rows_track_size(lambda size: write_size(file, size))


@pytest.mark.parametrize(
    ("top", "size"),
    [
        ("SIZE = os.environ['SIZE']", "SIZE"),
        ("", "os.getenv('SIZE')"),
        ("from os import environ", "environ.get('SIZE')"),
        ("", "dict(os.environ)['SIZE']"),
    ],
)
def test_changed_environment_variable_recomputes_runs(monkeypatch, top, size):
    write_search(size, top)
    assert_rows_track_size(lambda size: monkeypatch.setenv("SIZE", str(size)))


@pytest.mark.parametrize(
    "size", ["len(glob.glob('priors/*.txt'))", "len(os.listdir('priors'))", "len(list(Path('priors').glob('*')))"]
)
def test_changed_directory_listing_recomputes_runs(size):
    def write_priors(count):
        shutil.rmtree("priors", ignore_errors=True)
        for index in range(count):
            write_file(f"priors/{index}.txt", "1")

    write_search(size)
    assert_rows_track_size(write_priors)


def test_optional_file_that_appears_recomputes_runs():
    write_search("np.loadtxt('size.txt') if os.path.exists('size.txt') else 2")
    assert_rows_track_size(
        lambda size: write_size("size.txt", 3) if size == 3 else Path("size.txt").unlink(missing_ok=True)
    )


def test_file_above_a_project_under_my_packages_is_observed(monkeypatch):
    write_search("(Path(__file__).parents[1] / 'size.txt').read_text()", path="my-packages/lab/mine.py")
    monkeypatch.chdir("my-packages/lab")
    assert_rows_track_size(lambda size: write_size("../size.txt", size))


def test_edited_source_under_my_packages_recomputes_runs(monkeypatch):
    Path("my-packages").mkdir()
    monkeypatch.chdir("my-packages")
    assert_rows_track_size(write_search)


def test_reads_on_ray_workers_are_observed(monkeypatch):
    write_search("int(os.environ['A']) + importlib.import_module('helper').SIZE + np.loadtxt('size.txt')")
    sizes = []
    for a, b, c in [(1, 1, 1), (2, 1, 1), (2, 2, 1), (2, 2, 2)]:
        monkeypatch.setenv("A", str(a))
        write_size("helper.py", b), write_size("size.txt", c)
        sizes += (last := run_search("executor=ray").runs)["n_terms"].tolist()
    assert sizes == [3, 4, 5, 6]
    assert run_search().runs["seconds"][0] == last["seconds"][0]


def test_criterion_that_reads_a_file_gets_a_new_reference():
    write_file(
        "mine.py",
        "import narxsweep\nclass Steep(narxsweep.Criterion):\n"
        " def penalty(self, k, n, _): return k * float(open('weight').read())",
    )
    sizes = []
    for weight in (5, 50_000):
        write_size("weight", weight)
        sizes += run_search("algorithm=dma", "criterion=mine.Steep").problems["optimal_n_terms"].tolist()
    assert sizes[0] > sizes[1] == 1


def test_comments_and_unread_inputs_recompute_nothing(monkeypatch):
    write_search("SIZE", top="from helper import SIZE")
    write_size("helper.py", 2)
    first = run_search().runs
    write_search("SIZE", top="# a remark\n\nfrom helper import SIZE  # another")
    write_file("helper.py", "# a remark\nSIZE = 2")
    write_file("unread.txt", "1"), monkeypatch.setenv("UNREAD", "1")
    assert run_search().runs[["run_id", "seconds"]].equals(first[["run_id", "seconds"]])


def test_files_that_the_code_writes_recompute_nothing():
    inside = "log = Path('calls'); log.write_text((log.read_text() if log.exists() else '') + '.')"
    write_search("2", inside=inside)
    run_search(), run_search(), run_search()
    assert Path("calls").read_text() == "."


def test_moved_project_reads_its_own_files(monkeypatch):
    write_search("(Path(__file__).parent / 'size.txt').read_text()", path="old/mine.py")
    write_size("old/size.txt", 2)
    monkeypatch.chdir("old")
    first = run_search().runs["seconds"][0]
    shutil.copytree(".", "../new")
    monkeypatch.chdir("../new")
    assert run_search().runs["seconds"][0] == first
    write_size("size.txt", 3)
    assert run_search().runs["n_terms"].tolist() == [3]


def test_sweep_leaves_the_programs_own_import_in_place(in_tmp, monkeypatch):
    monkeypatch.syspath_prepend(in_tmp)
    write_search("2")
    module = __import__("mine")
    write_search("3")
    assert run_search().runs["n_terms"].tolist() == [3]
    assert sys.modules.pop("mine") is module


@pytest.mark.parametrize("source", ["os.environ['SIZE']", "open('size.txt').read()"])
def test_value_that_a_script_read_at_its_top_recomputes_runs(monkeypatch, source):
    script = SEARCH.format(top=f"import narxsweep\nSIZE = {source}", inside="", size="SIZE")
    write_file("study.py", script + "print(narxsweep.run_sweep('basic', ['algorithm=__main__.Mine']).runs.n_terms[0])")
    for size in "232":
        monkeypatch.setenv("SIZE", size), write_size("size.txt", size)
        assert subprocess.check_output([sys.executable, "study.py"], text=True).strip() == size
    assert len(load_results("results/basic").runs) == 2


@pytest.mark.parametrize(("sizes", "expected"), [("22", [2, 2]), ("23", [3])])
@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_merge_pools_rows_only_if_their_dependencies_agree(monkeypatch, sizes, expected, order):
    write_search("os.environ['SIZE']")
    for seed, (directory, size) in enumerate(zip("ab", sizes, strict=True)):
        monkeypatch.setenv("SIZE", size)
        run_search(f"seed={seed}", directory=directory)
    merged = narxsweep.merge_results(order, "out")
    assert merged.select(["n_terms"])["n_terms"].tolist() == expected
    assert run_search("seed=1").runs["seconds"][0] == load_results("b").runs["seconds"][0]


def test_results_directory_holds_no_source_and_no_variable_value(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    write_file("helper.py", f"SIZE = 2\nPASSWORD = '{SECRET}'")
    write_search("SIZE", top="from helper import SIZE", inside="os.environ['TOKEN']")
    run_search()
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert not [path for path in files if path.suffix == ".py" or SECRET.encode() in path.read_bytes()]


def test_replay_runs_stored_copy_after_a_warning(in_tmp, monkeypatch):
    top = f"Path({str(in_tmp / 'ran')!r}).touch()"
    write_search("SIZE", top, "from helper import SIZE", path="lab/mine.py")
    write_size("lab/helper.py", 4)
    write_file("lab/study.yaml", "algorithm: mine.Mine\nexecutor: local\nresults_dir: first")
    narxsweep.run_sweep("lab/study.yaml")
    results = narxsweep.merge_results(["first"], "out")
    shutil.rmtree("lab"), Path("ran").unlink(), write_size("helper.py", 1)
    run_id, _ = results.runs["run_id"][0], results.report()
    with warnings.catch_warnings(action="error"), pytest.raises(NarxsweepWarning, match=r"helper\.py, mine\.py"):
        results.replay(run_id)
    assert not Path("ran").exists()
    assert len(results.replay(run_id).terms) == 4


def test_replay_without_a_copy_names_the_cause(code_store):
    write_search("5 - 3")
    results = run_search()
    shutil.rmtree(code_store), write_search("3")
    with pytest.raises(NarxsweepError, match="no usable copy"):
        results.replay(results.runs["run_id"][0])


def test_replay_rejects_a_changed_data_file(in_tmp, monkeypatch):
    write_search("np.loadtxt('size.txt')"), write_size("size.txt", 3)
    results = run_search()
    monkeypatch.chdir("out")
    assert len(results.replay(results.runs["run_id"][0]).terms) == 3
    write_size(str(in_tmp / "size.txt"), 4)
    with pytest.raises(NarxsweepError, match=r"size\.txt, which has changed"):
        results.replay(results.runs["run_id"][0])


def test_merge_moves_code_of_format_2_out_of_the_directory():
    results = narxsweep.merge_results([TESTS / "format_2" / "results"], "out")
    run = results.runs.query("algorithm == 'Singles' and status == 'ok'").iloc[0]
    assert not list(Path("out").rglob("*.py"))
    assert list(map(str, results.replay(run.run_id).terms)) == list(run.terms)
