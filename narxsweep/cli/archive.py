"""`narxsweep archive` and `narxsweep reproduce`."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from narxsweep.cli.console import print_line, print_table, report_compilation
from narxsweep.cli.run import ProgressBar
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.archive.layout import extract_archive
from narxsweep.sweep.archive.packing import write_archive
from narxsweep.sweep.archive.reproduction import Reproduction, require_permission
from narxsweep.sweep.storage.location import parse_directory
from narxsweep.sweep.versions import get_numerical_versions
from narxsweep.utils.generated_files import check_replaceable, write_generated_files
from narxsweep.utils.text import format_count

MAX_LISTED_DIFFERENCES = 10


def execute_archive(directory: str, path: Path) -> None:
    index = write_archive(parse_directory(directory), path)
    print_line(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB): the results, the config and the library versions.")
    if index["files"]:
        print_table(["packed", "file", "bytes"], [[f["role"], f["path"], f"{f['bytes']:,}"] for f in index["files"]], 2)
    for name, data_hash in index["named_data"].items():
        print_line(f"Published data, named by its hash: {name} ({data_hash})")
    for description in index["not_packed"]:
        print_line(f"Not packed, although your code read it: {description}")


def execute_reproduce(
    path: Path, run_code: bool, sample_size: int | None, into: Path | None, save: Path | None, max_gigabytes: float
) -> int:
    """Return the exit code: 1 if any run differs."""
    if save:
        check_replaceable(save)
    with ExitStack() as stack:
        directory = into or Path(stack.enter_context(TemporaryDirectory(prefix="narxsweep-")))
        index = extract_archive(path, directory, max_gigabytes)
        reproduction, progress = Reproduction(directory, index), ProgressBar()
        require_permission(reproduction, path, run_code)
        if not len(reproduction.runs):
            raise NarxsweepError(f"{path} has no finished run to reproduce.")
        for name, version in get_numerical_versions().items():
            if (stored_version := index["versions"].get(name, version)) != version:
                print_line(f"The archive was made with {name} {stored_version}; this is {version}.")
        stack.callback(progress.close)
        with report_compilation():
            rows = list(reproduction.compare_runs(sample_size, progress))
    different = [row for row in rows if not row["agrees"]]
    totals, agreeing = Counter(row["algorithm"] for row in rows), Counter(r["algorithm"] for r in rows if r["agrees"])
    print_table(["method", "runs that agree"], [[name, f"{agreeing[name]:,}/{n:,}"] for name, n in totals.items()], 1)
    for row in different[:MAX_LISTED_DIFFERENCES]:
        print_line(f"Run {row['run_id']} ({row['algorithm']}, seed {row['seed']}) differs: {row['difference']}")
    if save:
        import pandas as pd

        from narxsweep.report.output import format_csv

        write_generated_files({save: format_csv(pd.DataFrame(rows)).encode(errors="replace")}, ".csv")
    print_line(f"{len(rows) - len(different):,} of {format_count(len(rows), 'run')} agree with the archive.")
    return 1 if different else 0
