"""The content of a polynomial model's file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le, MinLen

from narxsweep.errors import NarxsweepError
from narxsweep.models.model_file import validate_stored
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.equation_text import MAX_DIGITS
from narxsweep.models.polynomial.noise import NoiseKind, NoiseModel
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.terms.term import DISTURBANCE, INNOVATION, MAX_LAG, Factor, Term, validate_term
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import Finite, NonNegative, Positive, Whole

FORMAT_VERSION = 2

Lag = Annotated[int, Ge(0), Le(MAX_LAG)]
Decimation = Annotated[int, Ge(1), Le(10**9)]
_NOISE_SIGNALS = {"v": DISTURBANCE, "e": INNOVATION}
_NOISE_LETTERS = {signal: letter for letter, signal in _NOISE_SIGNALS.items()}


@dataclass
class StoredTerm:
    name: str
    # The signal and the lag; then, if they are needed, whether it is a difference, the function and its parameters.
    factors: list[tuple[Whole | str, Lag] | tuple[Whole, Lag, bool, str, tuple[Finite, ...]]]
    coefficient: Finite
    standard_error: float | None


@dataclass
class StoredSignal:
    name: str
    offset: Finite | None
    scale: Positive | None


@dataclass
class StoredNoise:
    kind: NoiseKind
    terms: list[StoredTerm]
    standard_deviation: NonNegative | None


@dataclass
class StoredModel:
    signals: Annotated[list[StoredSignal], MinLen(1)]
    terms: Annotated[list[StoredTerm], MinLen(1)]
    noise_model: StoredNoise
    covariance: list[list[Finite]] | None
    sse: float | None
    score: float | None
    output_limit: Positive
    sample_time: Positive | None
    decimation: Decimation
    drift: Finite
    digits: Annotated[int, Ge(1), Le(MAX_DIGITS)]
    criterion: str
    n_rows: int
    algorithm: str
    certified: bool
    lower_bound: float | None
    refined: bool
    outliers: tuple[Whole, ...]
    path: tuple[tuple[str, float, float], ...]
    notes: tuple[str, ...]
    columns: tuple[str, ...] | None
    ranges: tuple[tuple[Finite, Finite], ...] | None = None
    closed_loop: bool = False


@dataclass
class StoredCoupledModel:
    equations: Annotated[list[StoredModel], MinLen(2)]
    covariance: list[list[Finite]] | None
    correlation: list[list[Finite]] | None
    notes: tuple[str, ...]


_FIELDS = list(StoredModel.__annotations__)
_PLAIN_FIELDS = _FIELDS[_FIELDS.index("output_limit") :]  # stored without conversion


def get_fields(equation: Equation) -> dict[str, Any]:
    return {field.name: getattr(equation, field.name) for field in fields(equation)}


def encode_model(model: Equation) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **asdict(_encode_model(get_fields(model)))}


def encode_system(system: EquationSystem, notes: tuple[str, ...]) -> dict[str, Any]:
    equations = [_encode_model(get_fields(model)) for model in system.equations]
    stored = StoredCoupledModel(equations, _encode_matrix(system.covariance), _encode_matrix(system.correlation), notes)
    return {"format_version": FORMAT_VERSION, **asdict(stored)}


def decode_equations(content: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the fields of each output's model and, if there are several, their shared fields."""
    if isinstance(stored := _validate_content(content), StoredModel):
        return [_decode_model(stored)], {}
    size = sum(len(each.terms) + len(each.noise_model.terms) for each in stored.equations)
    matrices = _decode_matrix(stored.covariance, size), _decode_matrix(stored.correlation, len(stored.equations))
    shared = dict(zip(("covariance", "correlation", "notes"), (*matrices, stored.notes), strict=True))
    return list(map(_decode_model, stored.equations)), shared


def _encode_model(model: dict[str, Any]) -> StoredModel:
    names, scaler, noise = model["names"], model["scaler"], model["noise_model"]
    offsets, scales = (scaler.offset, scaler.scale) if scaler else ([None] * len(names),) * 2
    noise_terms = _encode_terms(noise.terms, noise.coefficients, noise.standard_errors)
    return StoredModel(
        signals=list(map(StoredSignal, names, offsets, scales, strict=True)),
        terms=_encode_terms(model["terms"], model["coefficients"], model["standard_errors"]),
        noise_model=StoredNoise(noise.kind, noise_terms, _encode_float(noise.standard_deviation)),
        covariance=_encode_matrix(model["covariance"]),
        sse=_encode_float(model["sse"]),
        score=_encode_float(model["score"]),
        **{name: model[name] for name in _PLAIN_FIELDS},
    )


def _decode_model(stored: StoredModel) -> dict[str, Any]:
    names, noise = tuple(signal.name for signal in stored.signals), stored.noise_model
    terms, coefficients, errors = _decode_terms(stored.terms, names, are_noise=False)
    if stored.ranges and (len(stored.ranges) != len(names) or any(low >= high for low, high in stored.ranges)):
        raise NarxsweepError("`ranges` must have a minimum and a larger maximum for each signal.")
    offsets = np.array([signal.offset or 0.0 for signal in stored.signals])
    scales = np.array([signal.scale or 1.0 for signal in stored.signals])
    sse, score, deviation = np.array([stored.sse, stored.score, noise.standard_deviation], dtype=np.float64).tolist()
    return {
        "names": names,
        "terms": terms,
        "coefficients": coefficients,
        "standard_errors": errors,
        "scaler": Scaler(offsets, scales) if any(signal.scale for signal in stored.signals) else None,
        "noise_model": NoiseModel(noise.kind, *_decode_terms(noise.terms, names, are_noise=True), deviation),
        "covariance": _decode_matrix(stored.covariance, len(stored.terms) + len(noise.terms)),
        "sse": sse,
        "score": score,
        **{name: getattr(stored, name) for name in _PLAIN_FIELDS},
    }


def _encode_matrix(matrix: Floats | None) -> list[list[float]] | None:
    return matrix.tolist() if matrix is not None and np.isfinite(matrix).all() else None


def _decode_matrix(rows: list[list[float]] | None, size: int) -> Floats | None:
    if rows is not None and {len(rows), *map(len, rows)} != {size}:
        raise NarxsweepError(f"A covariance or correlation matrix does not have the shape ({size}, {size}).")
    return None if rows is None else np.array(rows)


def _encode_float(value: float) -> float | None:
    """Return None for a non-finite value, which JSON cannot represent."""
    return float(value) if np.isfinite(value) else None


def _encode_terms(terms: Sequence[Term], coefficients: Floats, errors: Floats) -> list[StoredTerm]:
    def encode_factor(factor: Factor) -> Any:
        return (_NOISE_LETTERS.get(factor.signal, factor.signal), factor.lag) if factor.is_plain else tuple(factor)

    return [
        StoredTerm(term.name, list(map(encode_factor, term.factors)), value, _encode_float(error))
        for term, value, error in zip(terms, coefficients, errors, strict=True)
    ]


def _decode_terms(
    stored: list[StoredTerm], names: tuple[str, ...], are_noise: bool
) -> tuple[tuple[Term, ...], Floats, Floats]:
    signals: dict[int | str, int] = {signal: signal for signal in range(len(names))}
    signals.update(_NOISE_SIGNALS.items())
    terms = []
    for term in stored:
        if any(factor[0] not in signals for factor in term.factors):
            raise NarxsweepError("A term uses a signal that the model does not have.")
        factors = [Factor._make((signals[factor[0]], *factor[1:], False, "", ())[:5]) for factor in term.factors]
        terms.append(validate_term(Term.from_factors(factors, names)))
        if terms[-1].is_noise != are_noise:
            raise NarxsweepError(f"The term '{terms[-1]}' is listed with the wrong kind of terms.")
    errors = np.array([term.standard_error for term in stored], dtype=np.float64)
    return tuple(terms), np.array([term.coefficient for term in stored]), errors


def _validate_content(content: dict[str, Any]) -> StoredModel | StoredCoupledModel:
    if content.get("format_version") == 1:
        origin = validate_stored(tuple[tuple[str, ...], Decimation] | None, content.get("origin"))
        content = _upgrade_version_1(content, *(origin or (None, 1)))
    return validate_stored(StoredCoupledModel if "equations" in content else StoredModel, content)


def _upgrade_version_1(content: dict[str, Any], columns: tuple[str, ...] | None, decimation: int) -> dict[str, Any]:
    """Convert version 1, which had only white noise and stored the columns and the decimation as `origin`."""
    noise_model: dict[str, Any] = {"kind": "white", "terms": [], "standard_deviation": None}
    added = {"covariance": None, "sample_time": None, "drift": 0.0, "digits": MAX_DIGITS, "outliers": ()}
    return content | added | {"noise_model": noise_model, "columns": columns, "decimation": decimation}
