"""Assembly of the sections into one self-contained HTML page, and export of their figures and tables."""

import warnings
from base64 import b64encode
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from narxsweep.errors import NarxsweepError
from narxsweep.report.blocks import Block, Chart, Section, Table, Text
from narxsweep.report.figures.panels import Canvas, assign_line_styles
from narxsweep.report.formatted_tables import format_table
from narxsweep.report.latex_tables import format_latex
from narxsweep.report.output import IMAGE_METADATA, format_csv, render_image
from narxsweep.report.sections import (
    chosen_terms,
    explanations,
    front_quality,
    held_out,
    model_quality,
    recovery,
    reliability,
    search_effort,
    validation_plots,
)
from narxsweep.report.study import Study
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.schema import OK
from narxsweep.utils.generated_files import add_mark, check_mark, write_generated_files

REPORT_FILE = "report.html"
MAX_ROWS = 200
MAX_FINDINGS = 5
LEAD_FINDINGS = 2  # of the first section; each later one contributes one
INDEX_FILE = "index.html"
FIGURE_WIDTHS = (3.0, 20.0)  # inches
PAGE_FIGURE_WIDTH = 7.5
PAGE_PIXELS_PER_INCH = 128
# In the order of the findings: model quality precedes search behaviour.
SECTIONS = (
    recovery.build_recovery_section,
    recovery.build_robustness_section,
    held_out.build_test_error_section,
    reliability.build_consistency_section,
    model_quality.build_measures_section,
    search_effort.build_effort_section,
    search_effort.build_settings_section,
    explanations.build_importance_section,
    explanations.build_landscape_section,
    chosen_terms.build_terms_section,
    search_effort.build_generations_section,
    front_quality.build_fronts_section,
    model_quality.build_size_section,
    model_quality.build_lags_section,
    model_quality.build_preprocessing_section,
    validation_plots.build_best_models_section,
)
# Text is not converted to paths, so it can be searched and edited; the fixed salt makes SVG ids reproducible.
_RC_PARAMS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "narxsweep",
    "text.usetex": False,
}


def build_sections(study: Study) -> list[Section]:
    """Build the sections that apply to `study`."""
    has_models = (study.results.select(["status"])["status"] == OK).any()
    builders = [*(SECTIONS if has_models else ()), reliability.build_runs_section]
    # Every run's terms take the most memory, so they are read before the other sections have fragmented it.
    sections_by_builder = {
        builder: builder(study)
        for builder in sorted(builders, key=lambda builder: builder != chosen_terms.build_terms_section)
    }
    if study.has_estimators:
        builders.sort(key=lambda builder: builder != held_out.build_test_error_section)
    elif has_models and study.prioritises_consistency:
        builders.sort(key=lambda builder: builder != reliability.build_consistency_section)
    return [section for section in map(sections_by_builder.__getitem__, builders) if section.blocks or section.findings]


def select_findings(sections: list[Section]) -> list[str]:
    """Return the findings that open the report. Sections, and the findings of each, are in order of importance."""
    lead, *others = [section.findings for section in sections if section.findings] or [[]]
    return [*lead[:LEAD_FINDINGS], *(findings[0] for findings in others)][:MAX_FINDINGS]


def write_report(study: Study, export_directory: Path | None, figure_width: float) -> Location:
    low, high = FIGURE_WIDTHS
    if not low <= figure_width <= high:
        raise NarxsweepError(f"figure_width={figure_width} is not possible: it should be {low:g} to {high:g} inches.")
    if export_directory is not None:
        try:
            export_directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise NarxsweepError(f"Cannot create the directory {export_directory}: {error.strerror}.") from None
    sections, results = build_sections(study), study.results
    findings = select_findings(sections)
    canvas = Canvas(PAGE_FIGURE_WIDTH, assign_line_styles([*study.methods, *study.algorithms]), study.column_labels)
    with matplotlib.rc_context(_RC_PARAMS):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser draws the text in its own fonts
            contexts = [_build_section_context(section, findings, canvas) for section in sections]
        files = {}
        if export_directory is not None:
            files = _render_export(results.name, sections, replace(canvas, width=figure_width), export_directory)
    page = _render_template(
        "page.html.jinja",
        name=results.name,
        overview=reliability.format_overview(study),
        cautions=reliability.list_cautions(study),
        findings=findings,
        sections=[context for context in contexts if context["blocks"] or context["findings"]],
        versions=results.sweeps[-1].versions,
    )
    if isinstance(path := results.directory / REPORT_FILE, Path):
        write_generated_files(files | {path: page})
    else:
        if path.is_file():
            check_mark(str(path), path.read_bytes())
        write_generated_files(files)
        path.write_bytes(add_mark(page, ".html"))
    return path


def _render_template(file_name: str, **context: Any) -> bytes:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template(file_name).render(context).encode(errors="replace")


def _build_section_context(section: Section, opening_findings: list[str], canvas: Canvas) -> dict[str, Any]:
    """The section's first figure is shown. Its other figures, and all tables, are folded."""
    first_chart = next((block for block in section.blocks if isinstance(block, Chart)), None)
    return {
        "title": section.title,
        "findings": [finding for finding in section.findings if finding not in opening_findings],
        "blocks": [_build_block_context(block, canvas) | {"open": block is first_chart} for block in section.blocks],
    }


def _render_export(name: str, sections: list[Section], canvas: Canvas, directory: Path) -> dict[Path, bytes]:
    """Render every figure and table, and an index of the files."""
    files, index = dict[Path, bytes](), dict[str, list[tuple[str, list[str]]]]()
    for section in sections:
        for block in (block for block in section.blocks if not isinstance(block, Text)):
            files |= (block_files := _render_files(block, canvas, directory))
            index.setdefault(section.title, []).append((block.caption, [path.name for path in block_files]))
    return files | {directory / INDEX_FILE: _render_template("index.html.jinja", name=name, sections=index)}


def _build_block_context(block: Block, canvas: Canvas) -> dict[str, Any]:
    if isinstance(block, Chart):
        figure = block.draw(canvas)
        svg, width = b64encode(render_image(figure, "svg")).decode(), PAGE_PIXELS_PER_INCH * figure.get_figwidth()
        return {"kind": "chart", "name": block.name, "caption": block.caption, "svg": svg, "width": round(width)}
    if isinstance(block, Table):
        table = block.formatted or format_table(block.rows, canvas.column_labels, MAX_ROWS)
        total = len(table.rows) if block.formatted else len(block.rows)
        table_context = {"table": table, "rows": table.rows[:MAX_ROWS], "total": total}
        return {"kind": "table", "name": block.name, "caption": block.caption, **table_context}
    return {"kind": "verbatim" if block.verbatim else "text", "text": block.text}


def _render_files(block: Block, canvas: Canvas, directory: Path) -> dict[Path, bytes]:
    files = {}
    if isinstance(block, Chart):
        figure = block.draw(canvas)
        for image_format in IMAGE_METADATA:
            files[directory / f"{block.name}.{image_format}"] = render_image(figure, image_format)
            figure.set_layout_engine("none")  # one layout serves every format
    elif isinstance(block, Table):
        latex = format_latex(block.formatted or format_table(block.rows, canvas.column_labels))
        files[directory / f"{block.name}.csv"] = format_csv(block.rows).encode(errors="replace")
        files[directory / f"{block.name}.tex"] = latex.encode(errors="replace")
    return files
