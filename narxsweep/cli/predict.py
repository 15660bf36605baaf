"""`narxsweep predict`."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from narxsweep.cli.console import print_line, report_compilation
from narxsweep.cli.files import check_output_paths
from narxsweep.data.files.numbers import PADDING, is_number
from narxsweep.data.files.reader import read_with_timestamps
from narxsweep.data.files.table import Cells
from narxsweep.data.in_memory import make_default_names
from narxsweep.data.signals import Signals
from narxsweep.diagnostics.forecast import Forecast, check_level, compute_forecast, count_measured_samples
from narxsweep.diagnostics.validation import compute_errors, describe_errors, select_step_rows
from narxsweep.errors import NarxsweepError
from narxsweep.models.base import BaseModel
from narxsweep.models.loading import load_model
from narxsweep.models.portable import PortableModel
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Floats
from narxsweep.utils.generated_files import write_generated_files
from narxsweep.utils.text import escape_formula, format_count


class PredictOptions(NamedTuple):
    steps: int | None
    initial: list[float]
    level: float
    save: Path | None


def execute_predict(
    model_path: Path,
    path: Path,
    inputs: list[str],
    outputs: list[str],
    reading_options: dict[str, Any],
    options: PredictOptions,
) -> int:
    check_level(options.level)
    check_output_paths([options.save], [model_path, path])
    model = load_model(model_path)
    default_columns = _get_default_columns(model)
    if outputs and len(outputs) != model.n_outputs:
        raise NarxsweepError(f"Give -y once for each of the model's outputs: {', '.join(model.output_names)}.")
    inputs, columns = inputs or default_columns[model.n_outputs :], outputs or default_columns[: model.n_outputs]
    loaded_columns = [
        read_with_timestamps(path, inputs, column, output_optional=not outputs, **reading_options) for column in columns
    ]
    output_signals, timestamps = [signals for signals, _ in loaded_columns], loaded_columns[0][1]
    values = np.vstack([*(signals.y for signals in output_signals), output_signals[0].values[1:]])
    measured = replace(
        output_signals[0], values=values, names=(*columns, *inputs), n_other_outputs=len(output_signals) - 1
    )
    if len(inputs) != len(model.input_names):
        raise NarxsweepError(f"Give -u once for each of the model's inputs: {', '.join(model.input_names) or 'none'}.")
    for note in measured.notes:
        print_line(note, error=True)

    with report_compilation():
        signals = _apply_initial_outputs(model, measured, options)
        forecast = _try_forecast(model, measured, options.level)
        past = signals.between(0, forecast.start) if forecast else signals
        prediction = model.run_ahead(past, options.steps) if options.steps else model.run_free(past)
    if not (forecast or prediction.predicted.any()):
        raise NarxsweepError(
            f"Nothing in {path} can be predicted: the model needs {model.max_lag + 1} consecutive finite samples."
        )
    _print_summary(model, measured, prediction, forecast, options)
    if options.save:
        write_generated_files(
            {options.save: _format_csv(timestamps, _collect_columns(model, measured, prediction, forecast))}, ".csv"
        )
    print_line(f"Wrote {options.save}." if options.save else "Use --save out.csv to save the predictions.")
    return int(prediction.diverged_at is not None or bool(forecast and np.isnan(forecast.mean).any()))


def _get_default_columns(model: PortableModel) -> list[str]:
    """Return the model's column names, or its column indices if the training file had no names.

    Names are preferred, since a new file may order its columns differently.
    """
    is_unnamed = model.names == make_default_names(len(model.input_names), model.n_outputs)
    return list(model.columns if is_unnamed and model.columns else model.names)


def _apply_initial_outputs(model: BaseModel, signals: Signals, options: PredictOptions) -> Signals:
    is_missing = np.isnan(signals.outputs).all(axis=1)
    if not is_missing.any() or not model.has_feedback:
        return signals
    if options.steps or len(options.initial) not in (1, model.n_outputs):
        count_hint = ", once for all outputs or once for each" * (model.n_outputs > 1)
        advice = "--steps needs it" if options.steps else f"give the initial output with --initial{count_hint}"
        name = model.names[is_missing.argmax()]
        raise NarxsweepError(f"The file has no measured '{name}': name its column with -y; or {advice}.")
    initialised = replace(signals, values=signals.values.copy())
    for i in np.flatnonzero(is_missing).tolist():
        initialised.outputs[i, ~model.get_prediction_mask(signals)] = options.initial[i % len(options.initial)]
    return initialised


def _try_forecast(model: BaseModel, signals: Signals, level: float) -> Forecast | None:
    """Return the forecast if the outputs end before the inputs, else None."""
    if not 0 < count_measured_samples(signals) < len(signals):
        return None
    try:
        return compute_forecast(model, signals, level)
    except NarxsweepError as error:
        print_line(f"Note: There is no forecast. {error}", error=True)
        return None


def _print_summary(
    model: BaseModel, measured: Signals, prediction: Prediction, forecast: Forecast | None, options: PredictOptions
) -> None:
    for i, name in enumerate(model.output_names):
        output_prediction = prediction.select_output(i)
        errors = compute_errors(
            measured.outputs[i],
            output_prediction,
            select_step_rows(model, measured, np.arange(len(output_prediction.output))),
        )
        predicted_count = int(output_prediction.predicted.sum())
        print_line(f"Predicted {predicted_count:,} of {len(output_prediction.output):,} samples of {name}.")
        if errors.samples or output_prediction.diverged_at is not None:
            print_line(
                describe_errors(
                    f"{options.steps}-step" if options.steps else "free-run", errors, output_prediction
                ).strip()
            )
        if forecast:
            mean, low, high = (part[i, -1] for part in forecast[1:])
            print_line(
                f"Forecast {format_count(len(measured) - forecast.start, 'sample')} past the last measured one. "
                f"The last is {mean:.6g}, with a {100 * options.level:g} % interval of {low:.6g} to {high:.6g}."
            )


def _collect_columns(
    model: BaseModel, measured: Signals, prediction: Prediction, forecast: Forecast | None
) -> list[tuple[str, Floats]]:
    results = list(zip(model.input_names, measured.values[model.n_outputs :], strict=True))
    for i, name in enumerate(model.output_names):
        predicted = np.append(prediction.output[i], forecast.mean[i] if forecast else [])
        results += [(name, measured.outputs[i]), (f"{name}_predicted", predicted)]
        if forecast:
            padding = np.full(forecast.start, np.nan)
            results += [
                (f"{name}_low", np.append(padding, forecast.low[i])),
                (f"{name}_high", np.append(padding, forecast.high[i])),
            ]
    return results


def _format_csv(timestamps: dict[str, Cells], results: list[tuple[str, Floats]]) -> bytes:
    length = len(results[0][1])
    columns = [("sample", pa.array(np.arange(length)))]
    columns += [(name, _convert_time_column(cells)) for name, cells in timestamps.items() if len(cells) == length]
    columns += [(name, pa.array(values, from_pandas=True)) for name, values in results]
    names, header, body = [name for name, _ in columns], io.StringIO(), io.BytesIO()
    csv.writer(header, lineterminator="\n").writerow(map(escape_formula, names))
    table = pa.table([array for _, array in columns], names)
    pyarrow.csv.write_csv(table, body, pyarrow.csv.WriteOptions(include_header=False))
    return header.getvalue().encode() + body.getvalue()


def _convert_time_column(cells: Cells) -> pa.Array:
    """Convert a time column to Arrow. Text is escaped against formulas, except for numbers, which may be negative."""
    if isinstance(cells, np.ndarray):
        return pa.array(cells / np.timedelta64(1, "s") if cells.dtype.kind == "m" else cells, from_pandas=True)
    texts = ((cell or "").strip(PADDING) for cell in cells.to_pylist())
    return pa.array([text if is_number(text) else escape_formula(text) for text in texts])
