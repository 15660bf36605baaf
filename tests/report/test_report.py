"""Reports of real sweeps, as text, as files and in a browser."""

import csv
import html
import inspect
import re
import shutil
import subprocess
import sys
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from browser import open_browser

from narxsweep import Results, load_results, run_sweep
from narxsweep.errors import NarxsweepError
from narxsweep.report.formatted_tables import format_table
from narxsweep.report.formatting import ColumnLabels
from narxsweep.report.latex_tables import format_latex
from narxsweep.report.output import format_csv

pytestmark = pytest.mark.slow

STATISTICS = [
    name
    for name, value in vars(Results).items()
    if inspect.isfunction(value)
    and "by" in inspect.signature(value).parameters
    and name != "compute_agreement"  # it needs perturbed data
]
SMALL_PROBLEM = ["dataset=s2", "dataset.length=120", "terms.ny=1", "terms.nu=2", "terms.degree=2"]
OUTPUT, INPUT, ALGORITHM = "<b>$x_{$ & 5%", "=cmd", "_my $a^$"
# Returns clipped texts and overlapping pairs, with a 3 px tolerance since bounding boxes exceed their glyphs.
FIND_TEXT_COLLISIONS = """() => {
    const frame = document.querySelector("svg").getBoundingClientRect();
    const texts = [...document.querySelectorAll("text")].map(t => [t.textContent, t.getBoundingClientRect()]);
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    const cut = texts.filter(([, a]) => shared(a, frame, "left", "right") < a.width - 3
        || shared(a, frame, "top", "bottom") < a.height - 3);
    const overlaps = texts.flatMap(([first, a], i) => texts.slice(0, i)
        .filter(([, b]) => shared(a, b, "left", "right") > 3 && shared(a, b, "top", "bottom") > 3)
        .map(([second]) => first + " | " + second));
    return [...cut.map(([text]) => text), ...overlaps];
}"""


def run_local_sweep(directory, *overrides, base="basic"):
    return run_sweep(base, ["executor=local", f"results_dir={directory}", *overrides])


def render_findings(results, **options):
    page = results.report(**options).read_text(encoding="utf-8")
    return html.unescape(" ".join(re.findall('(?:<li>|<p class="(?:finding|caution)">)(.*)</(?:li|p)>', page)))


def read_page(results):
    """Return the last report's HTML, unescaped and without images."""
    return html.unescape(re.sub("<img [^>]*>", "", (results.directory / "report.html").read_text(encoding="utf-8")))


def read_section_titles(results):
    return re.findall('<h2 id="[^"]*">(.*)</h2>', (results.directory / "report.html").read_text(encoding="utf-8"))


def write_sweep_file(directory, algorithms):
    """Write a sweep file, and an option file for each name and `_target_` in `algorithms`."""
    (directory / "algorithm").mkdir()
    for name, target in algorithms.items():
        (directory / "algorithm" / f"{name}.yaml").write_text(f"_target_: {target}\n")
    (directory / "mine.yaml").write_text(f"algorithm: {['dma', *algorithms]}\n")
    return directory / "mine.yaml"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    problems = ["dataset=s2,s4,s6", *SMALL_PROBLEM[1:], "preprocessing=pp1,pp2", "criterion=aic"]
    searches = ["algorithm=random,sga,dma", "algorithm.samples=2,9000", "seed=range(20)"]
    settings = ["algorithm.population=4,8", "algorithm.generations=2,5"]
    results = run_local_sweep(tmp_path_factory.mktemp("study"), *problems, *searches, *settings)
    results.report(results.directory / "paper")
    return results


@pytest.mark.parametrize("name", STATISTICS)
def test_statistic_groups_by_setting(study, name):
    table = getattr(study, name)(by="preprocessing")
    assert set(table["preprocessing"]) == {"pp1", "pp2"}


@pytest.mark.parametrize("name", STATISTICS)
def test_statistic_rejects_unknown_group_column(study, name):
    with pytest.raises(NarxsweepError, match="Did you mean 'preprocessing'"):
        getattr(study, name)(by=["preprocesing"])


def test_model_errors_match_run_medians(study):
    runs = study.runs
    expected = runs.groupby(["problem_id", "algorithm"], sort=False)[["n_terms", "error_index"]].median()
    np.testing.assert_allclose(study.model_errors()[["n_terms", "error_index"]], expected)


def test_held_out_errors_match_problem_rows(study):
    problems = study.problems
    errors = study.held_out_errors()
    assert errors["mse_test"].tolist() == problems["optimal_mse_test"].tolist()
    assert errors["interleaved"].tolist() == (problems["preprocessing"] == "pp2").tolist()


def test_findings_match_results(study):
    page = html.unescape((study.directory / "report.html").read_text(encoding="utf-8"))
    runs = study.runs
    assert f"{len(runs):,} runs of random, sga and dma on 6 problems. Every optimum is certified." in page
    rate = round(100 * runs["success"][runs["algorithm"] == "sga"].mean(), 1)
    assert re.search(rf"finds the optimum in .* {rate:g} % \(\d+–\d+ %\) for sga", page)
    assert "finds exactly the true terms" in page
    assert "varies most with the samples of random" in page
    assert "shares its samples with training" in page


def test_consistency_comes_first_if_no_optimum_has_true_terms(study):
    assert not study.problems["optimal_recovered"].any()
    assert read_section_titles(study)[:2] == ["Consistency", "True terms"]


def test_page_renders_offline_without_text_collisions(study):
    with open_browser() as browser:
        page = browser.new_page()
        requests, console_messages = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: console_messages.append(message.text))
        page_url = (study.directory / "report.html").as_uri()
        page.goto(page_url)
        assert [url for url in requests if not url.startswith("data:")] == [page_url]
        assert console_messages == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate("[...document.querySelectorAll('tbody')].every(body => body.rows.length)")
        images = page.evaluate("[...document.images].map(image => [image.src, image.alt])")
        assert len(images) >= 12
        for number, (source, caption) in enumerate(images):
            (figure := study.directory / f"figure{number}.svg").write_bytes(b64decode(source.partition(",")[2]))
            page.goto(figure.as_uri())
            assert page.locator("text").count() >= 5
            assert page.evaluate(FIND_TEXT_COLLISIONS) == [], caption
        for figure in (study.directory / "paper").glob("*.svg"):
            page.goto(figure.as_uri())
            assert page.evaluate(FIND_TEXT_COLLISIONS) == [], figure.name
        page.evaluate("() => { const text = document.querySelector('text'); text.after(text.cloneNode(true)); }")
        assert len(page.evaluate(FIND_TEXT_COLLISIONS)) == 1


@pytest.fixture(scope="module")
def special_names(tmp_path_factory):
    """A sweep whose names have special characters: its results, page, export directory and data file."""
    directory = tmp_path_factory.mktemp("special_names")
    u = np.random.default_rng(0).normal(size=(2, 80))
    data = directory / "rig.csv"
    pd.DataFrame({INPUT: u[0], OUTPUT: np.roll(u[0], 1) + 0.1 * u[1]}).to_csv(data, index=False)
    sweep_file = write_sweep_file(directory, {ALGORITHM: "narxsweep.search.algorithms.random.RandomSearch"})
    columns = ["dataset=file", f"dataset.path={data}", f"dataset.input='{INPUT}'", f"dataset.output='{OUTPUT}'"]
    results = run_local_sweep(directory / "out", *columns, *SMALL_PROBLEM[2:], "seed=0,1", base=sweep_file)
    page = results.report(directory / "paper").read_text(encoding="utf-8")
    return results, page, directory / "paper", data


def test_report_escapes_column_names(special_names):
    _, page, _, _ = special_names
    assert "<b>" not in page
    assert html.escape(OUTPUT) in page


def test_exported_files_escape_names(special_names):
    _, _, export, _ = special_names
    assert f">{html.escape(OUTPUT)}<" in (export / "model_1.svg").read_text(encoding="utf-8")
    assert f">{ALGORITHM}<" in (export / "convergence.svg").read_text(encoding="utf-8")
    assert f"'{INPUT}(t-1)" in pd.read_csv(export / "term_frequencies.csv")["term"].tolist()


def test_every_figure_and_table_is_exported_in_every_format(special_names):
    _, page, export, _ = special_names
    stems = {kind: {path.stem for path in export.glob(f"*.{kind}")} for kind in ("svg", "pdf", "png", "csv", "tex")}
    assert stems["svg"] == stems["pdf"] == stems["png"]
    assert stems["csv"] == stems["tex"]
    assert (len(stems["svg"]), len(stems["csv"])) == (page.count("<img "), page.count("<table>"))


def test_report_notes_missing_data_file(special_names):
    results, _, _, data = special_names
    data.unlink()
    assert "Its predictions cannot be shown" in results.report().read_text(encoding="utf-8")


@pytest.fixture
def table():
    return pd.DataFrame({"term": ["-a_b & 5%", "[x]^2"], "value": [-0.123456789, np.nan]})


def test_csv_escapes_text_but_not_numbers(table):
    assert list(csv.reader(format_csv(table).splitlines()))[1:] == [["'-a_b & 5%", "-0.123456789"], ["[x]^2", ""]]


def test_latex_escapes_text_and_typesets_numbers(table):
    latex = format_latex(format_table(table, ColumnLabels({})))
    assert r"-a\_b \& 5\% & $-$0.1235 \tabularnewline" in latex
    assert r"{}[x]\textasciicircum{}2 & - \tabularnewline" in latex


def test_exported_figures_are_legible_at_column_width(study):
    for figure in (study.directory / "paper").glob("*.svg"):
        svg = figure.read_text(encoding="utf-8")
        assert 'width="252pt"' in svg
        assert float(re.search('height="([0-9.]+)pt"', svg)[1]) <= 9 * 72
        assert min(map(float, re.findall(r"font(?:-size)?: ([0-9.]+)px", svg))) >= 7
        assert not re.search(r">[^<]*\b(n_terms|dataset_|mse_)[^<]*</text>", svg)


def test_latex_tables_fit_article_page(study, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("WMm_ &%i[=(0"), size)) for size in rng.integers(1, 90, 30)]
    wide = pd.DataFrame(-rng.lognormal(0, 9, (30, 30)), columns=names).assign(text=names)
    wide = pd.concat([pd.DataFrame({"family": names, "algorithm": names[::-1]}), wide], axis=1)
    tables = [path.read_text(encoding="utf-8") for path in (study.directory / "paper").glob("*.tex")]
    tables += [format_latex(format_table(part, ColumnLabels({}))) for part in (wide, wide[:2], wide.iloc[:12, :4])]
    floats = (text if "longtable" in text else rf"\begin{{table}}\caption{{A}}{text}\end{{table}}" for text in tables)
    document = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(document + "\\clearpage\n".join(floats) + r"\end{document}", encoding="utf-8")
    log = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert log.returncode == 0
    assert re.findall("Overfull.*|.*Float too large.*", log.stdout) == []


def test_report_applies_user_options(study, tmp_path):
    shutil.copytree(study.directory, tmp_path / "copy")
    labels = {"sga": "Simple GA", "dma": "DMA", "s4": "System 4", "sse": "squared error"}
    options = {"algorithms": ["sga", "dma"], "problems": ["s4", "s2 pp1 aic"], "labels": labels, "measures": ["sse"]}
    results = load_results(tmp_path / "copy")
    results.report(tmp_path, figure_width=5, **options)
    table = pd.read_csv(tmp_path / "table_sse.csv")
    assert table["family"].unique().tolist() == ["s2 pp1", "System 4 pp1", "System 4 pp2"]
    assert (set(table["method"]), set(table["control"])) == ({"Simple GA", "DMA"}, {"Simple GA"})
    runs = study.runs.query("dataset == 's4' and preprocessing == 'pp2' and algorithm == 'sga'")
    row = table.query("family == 'System 4 pp2' and method == 'Simple GA'").iloc[0]
    assert row[["mean", "sd"]].tolist() == pytest.approx([runs["sse"].mean(), runs["sse"].std()])
    assert (tmp_path / "table_sse.tex").read_text(encoding="utf-8").count(r"\textbf") == 3
    boxes = (tmp_path / "boxes_sse.svg").read_text(encoding="utf-8")
    assert 'width="360pt"' in boxes and ">squared error<" in boxes
    assert not re.search(r"\b(sga|s6)\b", read_page(results))
    assert pd.read_csv(tmp_path / "success.csv").set_index("algorithm")["trials"]["DMA"] <= 2  # the data sets


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["sgaa"]}, "Did you mean 'sga'"),
        ({"problems": []}, "at least one problem"),
        ({"labels": {"dmaa": "DMA"}}, "Did you mean 'dma'"),
        ({"labels": {"sga": "dma"}}, "is used for two names"),
        ({"labels": {"sga": ""}}, "must be a non-empty string"),
        ({"measures": ["terms"]}, "numbers or booleans"),
        ({"figure_width": 88}, "3 to 20 inches"),
    ],
)
def test_report_rejects_invalid_option(study, options, message):
    with pytest.raises(NarxsweepError, match=message):
        study.report(**options)


def test_report_rejects_uncreatable_export_directory(study):
    with pytest.raises(NarxsweepError, match="Cannot create the directory"):
        study.report(export=study.directory / "manifest.json")


def test_consistency_loads_no_heavy_library(study):
    code = f"import narxsweep, sys; narxsweep.load_results({str(study.directory)!r}).consistency(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "narxsweep.analysis.groups" in loaded
    assert not {"scipy.stats", "matplotlib", "numba", "hydra", "ray"} & set(loaded)


def test_report_opens_with_five_findings_and_folds_the_rest(tmp_path):
    results = run_sweep("abc_vs_bpso", ["executor=local", f"results_dir={tmp_path}", "seed=0,1", "criterion=bic"])
    page = results.report(tmp_path / "export").read_text(encoding="utf-8")
    findings = re.findall("<li>(.*)</li>", page)
    assert len(findings) == 5 and "finds the optimum" in findings[0]
    assert "<details open" not in page and page.count("<table>") == page.count("<summary>Table:") > 10
    assert max(section.count("<figure>") for section in page.split("<h2")) == 1
    index = (tmp_path / "export" / "index.html").read_text(encoding="utf-8")
    exported = {path.name for path in (tmp_path / "export").glob("[!.]*")} - {"index.html"}
    assert set(re.findall('href="([^"]*)"', index)) == exported
