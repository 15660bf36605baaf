"""Only unedited files that narxsweep generated are replaced."""

from pathlib import Path

import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import NarxsweepError
from narxsweep.utils.generated_files import write_generated_files

pytestmark = pytest.mark.usefixtures("in_tmp")
SUFFIXES = [".txt", ".tex", ".py", ".c", ".h", ".m", ".yaml", ".html", ".svg", ".csv", ".png", ".pdf"]
FIT = ["fit", "rig.txt", "-u", "0", "-y", "1", "terms.ny=2", "terms.nu=2", "terms.degree=2", "algorithm=dma"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_generated_file_is_replaced(suffix):
    path = Path(f"out{suffix}")
    write_generated_files({path: b"first\nline\n"})
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as Git does on Windows
    write_generated_files({path: b"second\n"})
    assert path.read_bytes().startswith(b"second\n")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_edited_file_is_kept(suffix):
    write_generated_files({(path := Path(f"out{suffix}")): b"first\n"})
    path.write_bytes(edited := b"my remark\n" + path.read_bytes())
    with pytest.raises(NarxsweepError, match="it was edited since"):
        write_generated_files({path: b"second\n"})
    assert path.read_bytes() == edited


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.txt", "Expected: y(t) = 0.5 y(t-1)\n"),
        ("notes.txt", "Compare with the model exported by narxsweep.\n"),
        ("model.tex", "\\begin{align*}\ny(t) &= 1\n\\end{align*}\n"),
        ("out.csv", "sample,u,y,y_predicted\n0,1,2,3\n"),
        ("photo.png", "\x89PNG"),
    ],
)
def test_conflict_with_user_file_writes_nothing(name, content):
    Path(name).write_bytes(content.encode())
    with pytest.raises(NarxsweepError, match="did not generate it"):
        write_generated_files({Path("new.csv"): b"a\n", Path(name): b"b\n"})
    assert [path.name for path in Path().iterdir()] == [name]
    assert Path(name).read_bytes() == content.encode()


def test_code_exported_by_release_0_4_is_replaced():
    Path("motor.c").write_text("/* A NARX model, exported by narxsweep.\n */\n")
    write_generated_files({Path("motor.c"): b"new\n"})
    assert Path("motor.c").read_text().startswith("new\n")


def test_json_that_only_mentions_the_model_format_is_kept():
    Path("notes.json").write_text(content := '{"example": {"format": "narxsweep-model"}}')
    with pytest.raises(NarxsweepError, match="not a narxsweep model file"):
        narxsweep.Model.from_equation("u(t-1)").save("notes.json")
    assert Path("notes.json").read_text() == content


def test_repeated_fit_writes_parsable_text_export():
    np.savetxt("rig.txt", np.transpose(oracles.noisy_system(0)))
    for _ in range(2):
        assert oracles.run_command(*FIT, "--export", "model.txt", "--plot", "fit.png").returncode == 0
    assert list(map(str, narxsweep.Model.from_equation(Path("model.txt").read_text()).terms)) == oracles.NOISY_TERMS


def test_report_export_conflicting_with_user_table_writes_nothing():
    results = narxsweep.run_sweep("basic", ["executor=local", "results_dir=out"])
    Path("paper").mkdir()
    Path("paper/consistency.tex").write_text("mine")
    with pytest.raises(NarxsweepError, match=r"consistency\.tex exists"):
        results.report("paper")
    assert {path.name: path.read_text() for path in Path("paper").iterdir()} == {"consistency.tex": "mine"}
