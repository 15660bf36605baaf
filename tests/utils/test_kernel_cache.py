"""The key of the kernel cache."""

import shutil
import subprocess
import sys

import pytest
from paths import ROOT

pytestmark = pytest.mark.slow

PACKAGE = ROOT / "narxsweep"
PRINT_CACHE_DIRECTORY = "from narxsweep.search.algorithms.abc import _run_colony; print(_run_colony._cache._directory)"


@pytest.mark.parametrize("edited", ["search/kernels/run_record.py", "utils/vectors.py"])
def test_editing_imported_source_changes_cache_directory(tmp_path, monkeypatch, edited):
    copy = shutil.copytree(PACKAGE, tmp_path / "narxsweep", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def get_cache_directory():
        return subprocess.check_output([sys.executable, "-c", PRINT_CACHE_DIRECTORY], cwd=tmp_path, text=True)

    before = get_cache_directory()
    with (copy / edited).open("a") as file:
        file.write("# edited\n")
    assert get_cache_directory() != before


@pytest.mark.parametrize("corrupt", [lambda content: content[:100], lambda content: b"", lambda content: content[::-1]])
def test_corrupt_entry_is_recompiled(tmp_path, monkeypatch, corrupt):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "double.py").write_text("from narxsweep.utils.jit import kernel\nprint(kernel(lambda x: 2 * x)(21))")
    assert subprocess.check_output([sys.executable, tmp_path / "double.py"]).strip() == b"42"
    [entry] = tmp_path.rglob("*.nbc")
    entry.write_bytes(corrupted := corrupt(entry.read_bytes()))
    assert subprocess.check_output([sys.executable, tmp_path / "double.py"]).strip() == b"42"
    assert entry.read_bytes() != corrupted
