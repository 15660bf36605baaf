"""The runs of searches in the format of IOHprofiler, which IOHanalyzer and iohinspector read."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from narxsweep import __version__
from narxsweep.analysis.consistency import get_gaps, list_optimisers
from narxsweep.analysis.convergence import get_list_lengths, get_list_values
from narxsweep.analysis.tables import ResultTables
from narxsweep.analysis.tuning import list_swept_settings
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.schema import OK
from narxsweep.utils.generated_files import check_empty_directory
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE

MAX_FILE_PAIRS = 20_000
_COLUMNS = ["problem_id", "variant_id", "algorithm", "status", "cost", "gap", "evaluations"]
_COLUMNS += ["trace_evaluations", "trace_cost"]


def export_iohprofiler(results: ResultTables, directory: str | Path) -> Path:
    """Write the searches' traces for IOHanalyzer and iohinspector.

    A *function* is a problem family, an *instance* one realisation of it, and the *dimension* its number of candidate
    terms. An *algorithm* is one combination of settings. The objective `raw_y` is the gap, which is 0 for a success.

    Parameters
    ----------
    directory : str or Path
        A new or empty directory.

    Returns
    -------
    pathlib.Path
        That directory.
    """
    root, swept = Path(directory).expanduser(), list_swept_settings(results)
    check_empty_directory(root)
    runs = results.select([*_COLUMNS, *results.algorithm_settings])
    runs = runs[(runs["status"] == OK) & runs["algorithm"].isin(list_optimisers(results))]
    runs = runs[get_list_lengths(runs["trace_cost"]) > 0]
    if runs.empty:
        raise NarxsweepError(f"{results.directory} has no finished run of a search, so it has no trace to export.")
    problems = results.current_problems[["problem_id", "family", "n_candidates"]]
    problems = problems.assign(
        function=pd.factorize(problems["family"])[0] + 1, instance=problems.groupby("family").cumcount() + 1
    )
    runs = runs.merge(problems, on="problem_id").assign(number=lambda rows: pd.factorize(rows["variant_id"])[0] + 1)
    if (groups := runs.groupby(["number", "function"])).ngroups > MAX_FILE_PAIRS:
        raise NarxsweepError(
            f"The export has {groups.ngroups:,} pairs of a variant and a family; the limit is {MAX_FILE_PAIRS:,}."
        )
    for _, rows in groups:
        first = rows.iloc[0]
        settings = "".join(f" {name}={first[name]}" for name in swept[first["algorithm"]])
        _write_function(root / f"algorithm_{first['number']}", first["algorithm"] + settings, rows)
    return root


def _write_function(directory: Path, algorithm: str, runs: pd.DataFrame) -> None:
    """Write one variant's runs on one family: a JSON file that lists them, and a text file of their traces."""
    first, ends = runs.iloc[0], np.cumsum(get_list_lengths(runs["trace_cost"]))[:-1]
    counts, costs = (np.split(get_list_values(runs[name]), ends) for name in ("trace_evaluations", "trace_cost"))
    references, final_gaps, lines, entries = (runs["cost"] / (1 + runs["gap"])).to_numpy(), get_gaps(runs), [], []
    for index, (instance, total, final_gap) in enumerate(
        zip(runs["instance"].tolist(), runs["evaluations"].tolist(), final_gaps.tolist(), strict=True)
    ):
        gaps = costs[index] / references[index] - 1
        gaps = np.maximum(np.where(gaps <= SUCCESS_TOLERANCE, 0, gaps), final_gap)
        best = {"evals": int(counts[index][gaps.argmin()]), "y": float(gaps.min()), "x": []}
        entries.append({"instance": instance, "evals": total, "best": best})
        # Readers recognise the start of a run by evaluation 1. No finite cost is known before the first improvement.
        points = {1: np.inf} | dict(zip(counts[index].tolist(), gaps.tolist(), strict=True)) | {total: best["y"]}
        lines += ["evaluations raw_y", *(f"{count} {gap!r}" for count, gap in points.items())]
    function, dimension = int(first["function"]), int(first["n_candidates"])
    data_path = f"data_f{function}/IOHprofiler_f{function}_DIM{dimension}.dat"
    content: dict[str, Any] = {
        "version": "0.3.3",  # of the format
        "suite": "narxsweep",
        "function_id": function,
        "function_name": first["family"],
        "maximization": False,
        "algorithm": {"name": algorithm, "info": f"narxsweep {__version__}"},
        "attributes": ["evaluations", "raw_y"],
        "scenarios": [{"dimension": dimension, "path": data_path, "runs": entries}],
    }
    (directory / data_path).parent.mkdir(parents=True)
    (directory / data_path).write_text("\n".join(lines) + "\n", "utf-8")
    (directory / f"IOHprofiler_f{function}.json").write_text(json.dumps(content), "utf-8")
