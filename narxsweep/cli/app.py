"""The command line. Each command imports its implementation lazily, so that `--help` starts quickly."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from narxsweep import __version__
from narxsweep.cli.console import print_line, show_warning
from narxsweep.errors import NarxsweepError, NarxsweepWarning
from narxsweep.sweep.archive.layout import MAX_GIGABYTES
from narxsweep.sweep.interrupts import stop_on_signals
from narxsweep.utils.garbage import reduce_gc_frequency

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with 'narxsweep run abc_vs_bpso', or with 'narxsweep fit FILE -u INPUT -y OUTPUT'.",
)

Overrides = Annotated[list[str] | None, Argument(metavar="KEY=VALUE", help="Such as criterion=fpe or terms.ny=3.")]
ResultsDirectory = Annotated[str, Argument(help="A results directory: results/abc_vs_bpso or s3://bucket/study.")]
DataFile = Annotated[Path, Argument(help="Your data: a text table, a workbook or a file of arrays.")]
ModelFile = Annotated[Path, Argument(help="A model that fit saved.")]
Inputs = Annotated[
    list[str] | None,
    Option("-u", "--input", metavar="COLUMN", help="An input: a name or a 0-based index. Repeat it for several."),
]
Sweep = Annotated[str | None, Option(metavar="NAME", help="Only this sweep of the directory.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Time = Annotated[str | None, Option(metavar="COLUMN", help="The time column, or 'false' to ignore time.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark, '.' or ',', if it is ambiguous.")]
Decimate = Annotated[int | None, Option(min=1, metavar="N", help="Use every N-th sample; 1 keeps them all.")]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_line(f"narxsweep {__version__}")
        raise typer.Exit


def _split_names(values: list[str] | None) -> list[str]:
    """Return the values of a repeated option, each split at commas."""
    return [name for value in values or [] for name in value.split(",")]


@app.callback()
def _handle_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Choose the terms of NARX models, prove the optimum, and measure how reliably searches find it."""


@app.command()
def run(
    sweep: Annotated[str, Argument(help="A built-in study, or the path of your own YAML file.")],
    overrides: Overrides = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the sweep and show its counts.")] = False,
    cfg: Annotated[bool, Option("--cfg", "-c", help="Print the resolved config, and run nothing.")] = False,
    _: Annotated[bool, Option("--multirun", "-m", "--resolve", help="As in Hydra, but always enabled.")] = False,
) -> None:
    """Run a sweep, skipping the runs that its results directory already has."""
    from narxsweep.cli.run import execute_run, show_config

    if cfg:
        show_config(sweep, [override for override in overrides or [] if override != "job"])  # Hydra's is --cfg job
        return
    raise typer.Exit(execute_run(sweep, overrides or [], dry_run))


@app.command()
def status(results_dir: ResultsDirectory, sweep: Sweep = None) -> None:
    """Show the progress of a local or remote sweep.

    Prints the numbers of finished, failed and remaining runs, the throughput, and the estimated remaining time.
    """
    from narxsweep.cli.status import execute_status
    from narxsweep.sweep.storage.location import parse_directory

    execute_status(parse_directory(results_dir), sweep)


@app.command()
def tune(
    results_dir: ResultsDirectory,
    sweep: Sweep = None,
    measure: Annotated[str | None, Option(metavar="COLUMN", help="The measure to rank by, such as recovered.")] = None,
    into: Annotated[Path, Option(metavar="DIR", help="The directory of the sweep that will use them.")] = Path(),
) -> None:
    """Choose each algorithm's best settings from a finished sweep.

    They are written as the option NAME_tuned.
    """
    from narxsweep.cli.tune import execute_tune

    execute_tune(results_dir, sweep, measure, into)


@app.command()
def node(
    head: Annotated[str, Argument(metavar="HOST:PORT", help="The address of the cluster's head.")],
    cpus: Annotated[int | None, Option(min=0, metavar="N", help="The number of CPUs to use; by default all.")] = None,
) -> None:
    """Make this machine a node of a cluster, until it is stopped. On HOST itself, that is the head."""
    from narxsweep.sweep.execution.cluster_node import run_node

    run_node(head, cpus)


@app.command()
def report(
    results_dir: ResultsDirectory,
    export: Annotated[Path | None, Option(metavar="DIR", help="Also write the figures and tables there.")] = None,
    sweep: Sweep = None,
    algorithm: Annotated[
        list[str] | None, Option(metavar="NAME", help="Algorithms to show, in order: abc,bpso.")
    ] = None,
    problem: Annotated[list[str] | None, Option(metavar="NAME", help="A data set or problem to show.")] = None,
    label: Annotated[list[str] | None, Option(metavar="NAME=TEXT", help="A display name, such as abc=ABC.")] = None,
    measure: Annotated[list[str] | None, Option(metavar="COLUMN", help="An additional measure to compare on.")] = None,
    figure_width: Annotated[float, Option(metavar="INCHES", help="The width of exported figures.")] = 3.5,
) -> None:
    """Write a results directory's findings and figures as report.html.

    Repeat an option to give it several values.
    """
    from narxsweep.results import load_results

    labels = {name: text for name, _, text in (assignment.partition("=") for assignment in label or [])}
    report_path = load_results(results_dir, sweep).report(
        export,
        algorithms=_split_names(algorithm) or None,
        problems=problem,
        labels=labels,
        measures=_split_names(measure),
        figure_width=figure_width,
    )
    print_line(f"Wrote {report_path}")


@app.command()
def fit(
    file: DataFile,
    outputs: Annotated[
        list[str],
        Option("-y", "--output", metavar="COLUMN", help="An output: a name or a 0-based index. Repeat it for several."),
    ],
    overrides: Overrides = None,
    inputs: Inputs = None,
    record: Annotated[list[Path] | None, Option(metavar="FILE", help="An additional record to train on.")] = None,
    test: Annotated[list[Path] | None, Option(metavar="FILE", help="A separate record to test on.")] = None,
    holdout: Annotated[
        float | None,
        Option(
            min=0,
            max=0.9,
            metavar="FRACTION",
            help="The final fraction of the data to test on: 0.25, or 0 with --test or a named algorithm.",
        ),
    ] = None,
    save: Annotated[Path | None, Option(metavar="model.json", help="Save the model.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Save the validation figure: .png, .pdf or .svg.")] = None,
    export: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Write the model as .txt, .tex, .py, .c, .h or .m.")
    ] = None,
    decimate: Decimate = None,
    sample_time: Annotated[
        float | None, Option(metavar="T", help="The time between the file's samples, if it has no time column.")
    ] = None,
    sheet: Sheet = None,
    time: Time = None,
    decimal: Decimal = None,
) -> None:
    """Fit and validate a model of your own data.

    Lags and degree are selected automatically, unless specified: terms.ny=2 terms.nu=2 terms.degree=3.
    """
    if invalid_override := next((override for override in overrides or [] if "=" not in override), None):
        raise NarxsweepError(
            f"'{invalid_override}' is not KEY=VALUE. Give each column its own -u or -y, "
            "and each additional file its own --record."
        )
    from narxsweep.cli.files import get_reading_options
    from narxsweep.cli.fit import OutputPaths, execute_fit

    data = {"path": [str(path) for path in (file, *(record or []))], "test_path": [str(path) for path in test or []]}
    source = data | {"input": inputs, "decimate": decimate, "sample_time": sample_time}
    source |= get_reading_options(sheet, time, decimal)
    raise typer.Exit(execute_fit(source, outputs, overrides or [], holdout, OutputPaths(save, plot, export or [])))


@app.command()
def predict(
    model: ModelFile,
    file: DataFile,
    steps: Annotated[
        int | None, Option(min=1, metavar="K", help="Predict K steps ahead instead of a free run.")
    ] = None,
    save: Annotated[Path | None, Option(metavar="out.csv", help="Save the predictions.")] = None,
    inputs: Inputs = None,
    outputs: Annotated[list[str] | None, Option("-y", "--output", metavar="COLUMN", help="A measured output.")] = None,
    initial: Annotated[
        list[float] | None, Option(metavar="VALUE", help="The initial output value, if the file has none.")
    ] = None,
    level: Annotated[float, Option(metavar="P", help="The coverage probability of forecast intervals.")] = 0.95,
    sheet: Sheet = None,
    time: Time = None,
    decimal: Decimal = None,
) -> None:
    """Apply a saved model to new data. Where the output column ends early, forecast the rest, with intervals.

    The columns are by default those that the model was fitted on.
    """
    from narxsweep.cli.files import get_reading_options
    from narxsweep.cli.predict import PredictOptions, execute_predict

    reading_options, predict_options = (
        get_reading_options(sheet, time, decimal),
        PredictOptions(steps, initial or [], level, save),
    )
    raise typer.Exit(execute_predict(model, file, inputs or [], outputs or [], reading_options, predict_options))


@app.command()
def show(
    model: ModelFile,
    at: Annotated[
        list[str] | None,
        Option(metavar="[INPUT=]VALUE", help="An input's operating point; by default the middle of its range."),
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Save the figure: .png, .pdf or .svg.")] = None,
) -> None:
    """Show a saved model's equilibria, poles, gains and static curve."""
    from narxsweep.cli.show import execute_show

    execute_show(model, at or [], plot)


@app.command()
def merge(
    target: Annotated[str, Argument(help="The target directory; created if it does not exist.")],
    sources: Annotated[list[str], Argument(help="The results directories to copy from.")],
) -> None:
    """Merge results directories into one, without duplicating runs."""
    from narxsweep.api import merge_results

    print_line(f"{target} now contains {len(merge_results(sources, target).select(['seed'], superseded=True)):,} runs.")


@app.command()
def dashboard(
    results_dir: ResultsDirectory,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1; by default 8050 if it is free.")
    ] = None,
) -> None:
    """Explore a finished or running sweep in a browser."""
    from narxsweep.sweep.storage.location import parse_directory
    from narxsweep.utils.extras import import_extra

    import_extra("dash", extra="dashboard", purpose="narxsweep dashboard")
    from narxsweep.dashboard.server import serve_dashboard

    serve_dashboard(parse_directory(results_dir), port, lambda url: print_line(f"Open {url}\nCtrl-C stops it."))


@app.command()
def archive(results_dir: ResultsDirectory, file: Annotated[Path, Argument(help="The new ZIP file.")]) -> None:
    """Pack a study's results, config, code and data into one file."""
    from narxsweep.cli.archive import execute_archive

    execute_archive(results_dir, file)


@app.command()
def reproduce(
    file: Annotated[Path, Argument(help="A ZIP file that archive wrote.")],
    run_code: Annotated[bool, Option("--run-code", help="Allow the code in the archive to run.")] = False,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Compute only N runs, drawn at random.")] = None,
    into: Annotated[Path | None, Option(metavar="DIR", help="Keep the unpacked archive in this new directory.")] = None,
    save: Annotated[Path | None, Option(metavar="out.csv", help="Save the comparison of every run.")] = None,
    max_size: Annotated[float, Option(min=0, metavar="GB", help="The limit on the unpacked size.")] = MAX_GIGABYTES,
) -> None:
    """Compute an archive's runs again. The exit code is 1 if any differs."""
    from narxsweep.cli.archive import execute_reproduce

    raise typer.Exit(execute_reproduce(file, run_code, sample, into, save, max_size))


@app.command("list")
def list_options(
    only: Annotated[str | None, Argument(help="A group or one name, such as algorithm, sweep or bpso.")] = None,
) -> None:
    """List the sweeps, data sets, criteria and algorithms.

    Each is listed with its settings and their defaults.
    """
    from narxsweep.cli.listing import execute_list

    execute_list(only)


def main() -> None:
    reduce_gc_frequency()
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")  # before macOS 15, the only way to limit Accelerate
    warnings.showwarning = show_warning
    warnings.simplefilter("default", NarxsweepWarning)
    try:
        with stop_on_signals():
            app()
    except (NarxsweepError, OSError, MemoryError) as error:
        print_line(f"Error: {error or 'out of memory.'}", error=True)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
