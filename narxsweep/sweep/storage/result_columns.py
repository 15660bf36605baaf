"""The columns that describe a model, a run's result and a problem's reference."""

import pyarrow as pa

from narxsweep.utils.arrays import Words

_NAMES, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float64())

MODEL = pa.schema(
    {
        "terms": _NAMES,
        "coefficients": _NUMBERS,
        "standard_errors": _NUMBERS,
        "n_terms": pa.int64(),
        "score": pa.float64(),
        "cost": pa.float64(),
        "sse": pa.float64(),
        "mse_train": pa.float64(),
        "mse_test": pa.float64(),
        "mse_free_run_train": pa.float64(),
        "mse_free_run_test": pa.float64(),
        "error_index": pa.float64(),
        "max_error_train": pa.float64(),
        "max_error_test": pa.float64(),
        "model_diverged": pa.bool_(),
        "passes_correlation_tests": pa.bool_(),
        "refined": pa.bool_(),
        "chosen_noise_model": pa.string(),
        "noise_terms": _NAMES,
        "noise_coefficients": _NUMBERS,
        "noise_standard_errors": _NUMBERS,
        "noise_sd": pa.float64(),
        "outlier_samples": pa.list_(pa.int64()),
        "printed_digits": pa.int64(),
        "recovered": pa.bool_(),
        "missing_terms": _NAMES,
        "spurious_terms": _NAMES,
    }
)
# The best evaluated subset of each size, and the sizes up to which the optimum and that front are proved.
FRONT = pa.schema(
    {
        "front_sizes": pa.list_(pa.int64()),
        "front_error": _NUMBERS,
        "front_score": _NUMBERS,
        "front_subsets": _NAMES,
        "proved_size": pa.int64(),
        "front_proved_size": pa.int64(),
    }
)
RUN_RESULT = pa.schema(
    [
        ("run_id", pa.string()),
        ("seed", pa.int64()),
        ("status", pa.string()),
        ("error", pa.string()),
        *MODEL,
        ("certified", pa.bool_()),
        ("lower_bound", pa.float64()),
        ("evaluations", pa.int64()),
        ("evaluations_to_best", pa.int64()),
        ("seconds", pa.float64()),
        ("trace_evaluations", pa.list_(pa.int64())),
        ("trace_score", _NUMBERS),
        ("trace_cost", _NUMBERS),
        ("history_score", _NUMBERS),
        ("history_error_index", _NUMBERS),
        ("path_terms", _NAMES),
        ("model_file", pa.string()),
        *FRONT,
    ]
)
PROBLEM_RESULT = pa.schema(
    [
        ("status", pa.string()),
        ("error", pa.string()),
        ("n_test", pa.int64()),
        ("n_dropped", pa.int64()),
        ("optimum", pa.float64()),
        ("optimum_cost", pa.float64()),
        ("certified", pa.bool_()),
        ("lower_bound", pa.float64()),
        ("reference_nodes", pa.int64()),
        ("reference_revision", pa.int64()),
        *(field.with_name(f"optimal_{field.name}") for field in MODEL if field.name not in ("score", "cost")),
        *FRONT,
        ("candidate_terms", _NAMES),
        ("true_terms", _NAMES),
        ("signal_names", _NAMES),
        ("scaler_offset", _NUMBERS),
        ("scaler_scale", _NUMBERS),
        ("output_limit", pa.float64()),
        ("model_sample_time", pa.float64()),
        ("model_decimation", pa.int64()),
    ]
)
TERM_SETTINGS = ("ny", "nu", "degree", "delay", "constant", "include", "exclude", "functions", "interactions", "ne")


def encode_subsets(masks: Words) -> list[str]:
    """Return each mask as a hexadecimal number, whose bit j is set if the subset has candidate j."""
    return masks[:, ::-1].astype(">u8").tobytes().hex(" ", 8 * masks.shape[1]).split()


def decode_subset(code: str) -> list[int]:
    return [column for column, bit in enumerate(f"{int(code, 16):b}"[::-1]) if bit == "1"]
