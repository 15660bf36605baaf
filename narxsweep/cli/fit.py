"""`narxsweep fit`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from narxsweep.cli.console import print_line, report_compilation
from narxsweep.cli.files import check_figure_suffix, check_output_paths, render_figure
from narxsweep.data.signals import Dataset, Signals
from narxsweep.datasets import file
from narxsweep.diagnostics.linearization import UNIT_CIRCLE_TOLERANCE
from narxsweep.diagnostics.validation import CoupledValidation, Validation, validate_model
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.estimators.auto.assessment import compare_with_baseline
from narxsweep.estimators.components import create_estimator, resolve_algorithm
from narxsweep.estimators.identify import Request
from narxsweep.estimators.polynomial import fit_polynomial
from narxsweep.estimators.task import fit_task, require_contiguous_task
from narxsweep.models.black_box import BlackBoxModel
from narxsweep.models.model_file import check_model_path
from narxsweep.models.polynomial.model import Model
from narxsweep.models.portable import PortableModel
from narxsweep.models.source_code import CODE_LANGUAGES, LANGUAGE_BY_SUFFIX, make_code_identifier
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.sweep.config.overrides import Glob, parse_overrides
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.arrays import Ints
from narxsweep.utils.generated_files import write_generated_files
from narxsweep.utils.progress import report_progress
from narxsweep.utils.registry import get_builtin_option
from narxsweep.utils.settings import Whole, build_component, get_parameters, validate_settings, validate_value

DEFAULT_HOLDOUT = 0.25
UNSTABLE_HORIZON = 10  # samples
MAX_PRINTED_STATES = 200

AnyValidation = Validation | CoupledValidation


class OutputPaths(NamedTuple):
    model: Path | None
    figure: Path | None
    exports: list[Path]


def execute_fit(
    source: dict[str, Any],
    columns: Sequence[str],
    overrides: Sequence[str],
    holdout: float | None,
    outputs: OutputPaths,
) -> int:
    source |= {"output": columns[0], "other_outputs": list(columns[1:]) or None}
    values = _parse_single_values(overrides)
    request = _build_request(values, source)
    request.decimate = source.pop("decimate")
    estimator = _create_other_estimator(values, request, outputs)
    source = validate_settings(file.load, "dataset", source)
    _check_outputs(outputs, [Path(path) for key in ("path", "test_path") for path in file.as_list(source[key])])
    if holdout is None:
        holdout = 0 if source["test_path"] or {"algorithm", "preprocessing"} & set(values) else DEFAULT_HOLDOUT
    if holdout:
        request.preprocessing = {"split": "block", "train_fraction": 1 - holdout} | request.preprocessing

    dataset = file.load(**source)
    with report_compilation():
        column_names = tuple(
            str(column) for key in ("output", "other_outputs", "input") for column in file.as_list(source[key])
        )
        with report_progress():
            model, design = _fit_model(dataset, request, estimator, column_names)
        is_unstable_plant = _is_unstable_plant(model)
        steps = UNSTABLE_HORIZON if is_unstable_plant else 1
        train_validation, test_validation = _validate_splits(model, dataset, design, steps)
        print_line(model)
        if model.is_linear and model.input_names and model.order * model.n_outputs <= MAX_PRINTED_STATES:
            print_line(f"\n{model.linearize()}")
        if not source["input"]:
            print_line("No input was specified, so the model is autoregressive. Specify each input with -u.")
        print_line(f"\nOn the {len(train_validation.rows):,} training rows:\n{train_validation}")
        if test_validation is None:
            print_line("\nNo rows were held out, so these errors are optimistic. Use --holdout or --test.")
        elif dataset.test is None and test_validation.rows[0] < train_validation.rows[-1]:
            print_line(
                f"\nOn {len(test_validation.rows):,} interleaved test rows, which share samples with training:"
                f"\n{test_validation}"
            )
        else:
            print_line(
                f"\nOn {len(test_validation.rows):,} test rows that were not used for fitting:\n{test_validation}"
            )
        if is_unstable_plant:
            print_line(f"The plant is unstable without its controller, so judge the model by its {steps}-step errors.")
        elif isinstance(test_validation, Validation) and model.input_names:
            print_line("\n".join(compare_with_baseline(model, test_validation, design, "the test rows")))

    _write_outputs(model, test_validation or train_validation, outputs)
    has_diverged = any(each and each.diverged_at is not None for each in (train_validation, test_validation))
    if has_diverged and not is_unstable_plant:
        print_line(
            "Error: the model diverges in a free run, so use it only to predict a few steps ahead. Try a lower "
            "terms.degree, or train on a record that covers the inputs at which it diverged.",
            error=True,
        )
        return 1
    return 0


def _create_other_estimator(values: dict[str, Any], request: Request, outputs: OutputPaths) -> Any:
    """Return the estimator, or None if `request` defines the fit."""
    settings = {key.removeprefix("estimator."): value for key, value in values.items() if key.startswith("estimator.")}
    if get_builtin_option("estimator", request.estimator).component.uses_request and not settings:  # type: ignore[attr-defined]
        return None
    unused = [key for key in values if key.partition(".")[0] not in ("estimator", "preprocessing", "dataset", "seed")]
    if unused := unused + ["--decimate"] * bool(request.decimate):
        raise NarxsweepError(
            f"{unused[0]} does not apply to estimator={request.estimator}, whose keys are estimator.NAME."
        )
    if request.estimator.startswith("sklearn."):
        raise NarxsweepError("A scikit-learn model can only be simulated. Use `narxsweep.fit`, or `narxsweep run`.")
    has_equation = request.estimator not in ("state_space", "ensemble")
    for path in outputs.exports:
        if not has_equation and LANGUAGE_BY_SUFFIX.get(path.suffix.lower(), "c") not in CODE_LANGUAGES:
            raise NarxsweepError(f"estimator={request.estimator} has no equation to export as {path.name}.")
    return create_estimator(request.estimator, settings)


def _fit_model(dataset: Dataset, request: Request, estimator: Any, columns: tuple[str, ...]) -> tuple[Any, Design]:
    if estimator is None:
        return fit_polynomial(dataset, request, columns)
    preprocessing, seed = build_component(Preprocessing, "preprocessing", request.preprocessing), request.seed
    require_contiguous_task(replace(dataset.signals, n_other_outputs=0), preprocessing, request.estimator)
    design = Design.from_dataset(dataset, TermSettings(1, 1, 1), preprocessing)
    model: Any = fit_task(estimator, design, validate_value("seed", Whole, seed), np.random.default_rng(seed))
    if isinstance(model, BlackBoxModel):
        return replace(model, description=replace(model.description, columns=columns)), design
    return replace(model, columns=columns) if isinstance(model, Model) else model, design


def _is_unstable_plant(model: PortableModel) -> bool:
    """Return True for a linear model with an unstable pole, from data on which a controller held the plant."""
    if not (model.closed_loop and model.is_linear):
        return False
    return bool(np.abs(model.linearize().poles).max(initial=0) > 1 + UNIT_CIRCLE_TOLERANCE)


def _validate_splits(
    model: PortableModel, dataset: Dataset, design: Design, steps: int
) -> tuple[AnyValidation, AnyValidation | None]:
    """Validate `model` on the training and test rows at the file's sample rate, even if `design` is decimated."""
    signals, step = dataset.signals, design.signals.decimation
    design_indices = np.cumsum(signals.positions() % step == 0) - 1  # the design's sample index of each file sample

    def validate_rows(rows: Ints, source: Signals = signals) -> AnyValidation:
        return validate_model(model, source, np.flatnonzero(np.isin(design_indices, rows)), steps)

    if dataset.test is not None:
        return validate_rows(design.train), validate_model(model, dataset.test, np.arange(len(dataset.test)), steps)
    return validate_rows(design.train), validate_rows(design.test, dataset.unperturbed or signals) if len(
        design.test
    ) else None


def _write_outputs(model: PortableModel, validation: AnyValidation, outputs: OutputPaths) -> None:
    files = {
        path: model.export(LANGUAGE_BY_SUFFIX[path.suffix.lower()], path.stem).encode() for path in outputs.exports
    }
    if outputs.figure:
        files[outputs.figure] = render_figure(validation.figure(), outputs.figure)
    write_generated_files(files)
    if outputs.model:
        model.save(outputs.model)
    if written_paths := [str(path) for path in (outputs.model, *outputs.exports, outputs.figure) if path]:
        print_line(f"\nWrote {', '.join(written_paths)}.")


def _parse_single_values(overrides: Sequence[str]) -> dict[str, Any]:
    values = {}
    for key, axis in parse_overrides(overrides).items():
        if isinstance(axis, Glob) or len(axis) != 1:
            raise NarxsweepError(
                f"fit makes one model, so {key} takes one value. To sweep it: narxsweep run basic dataset=file ..."
            )
        values[key] = axis[0]
    return values


def _build_request(values: dict[str, Any], source: dict[str, Any]) -> Request:
    """Build a Request from the overrides in `values`. Data set overrides are written to `source`."""
    request = Request()
    groups = {"terms": request.terms, "preprocessing": request.preprocessing, "dataset": source}
    groups |= {"criterion": request.criterion_settings, "algorithm": request.algorithm_settings}
    groups["estimator"] = {}  # `_create_other_estimator` reads these
    for key, value in sorted(values.items()):
        group, _, setting = key.partition(".")
        if setting and group in groups:
            groups[group][setting] = value
        elif key in ("algorithm", "criterion"):
            setattr(request, key, str(value))
        elif key in ("noise_model", "refine", "closed_loop", "seed"):
            setattr(request, key, value)
        elif key == "estimator":  # after `algorithm`, since the keys are sorted
            request.estimator, request.algorithm = str(value), resolve_algorithm(str(value), request.algorithm)
        elif key == "preprocessing":
            request.preprocessing |= get_builtin_option("preprocessing", str(value)).settings
        else:
            top_level_keys = [
                "estimator",
                "algorithm",
                "criterion",
                "preprocessing",
                "noise_model",
                "refine",
                "closed_loop",
                "seed",
                "algorithm.n_terms",
            ]
            raise create_unknown_name_error(
                "key", key, [*top_level_keys, *(f"terms.{name}" for name in get_parameters(TermSettings))]
            )
    return request


def _check_outputs(outputs: OutputPaths, inputs: list[Path]) -> None:
    for path in outputs.exports:
        if path.suffix.lower() not in LANGUAGE_BY_SUFFIX:
            raise create_unknown_name_error("suffix for --export:", path.suffix, LANGUAGE_BY_SUFFIX)
        make_code_identifier(path.stem, LANGUAGE_BY_SUFFIX[path.suffix.lower()])
    check_figure_suffix(outputs.figure)
    check_output_paths([outputs.figure, *outputs.exports], [*inputs, outputs.model])
    if outputs.model:
        check_model_path(outputs.model)
