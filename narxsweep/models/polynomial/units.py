"""Conversion of a model in scaled signals to the user's units, where that is exact without new products."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from narxsweep.models.polynomial.equation_text import MAX_DIGITS
from narxsweep.models.polynomial.model import Model
from narxsweep.terms.term import OUTPUT, Factor, Term

LIMIT_DIGITS = 12  # of a converted clip limit


def convert_to_original_units(model: Model) -> Model:
    """Return `model` without its scaler if every term is one lag, clip or sign of a difference; else unchanged."""
    factors = [term.factors[0] for term in model.terms if term.factors]
    is_convertible = all(len(product) < 2 for product in model.products) and all(map(_is_convertible, factors))
    if not (model.scaler and is_convertible and model.covariance is not None):
        return model
    offsets, scales = model.scaler.offset, model.scaler.scale
    # The new coefficients, with the constant first, are `transform @ model.coefficients` plus the output's offset.
    transform = np.zeros((1 + len(factors), len(model.terms)))
    transform[:, : len(model.terms) - len(factors)] = np.eye(len(transform), len(model.terms) - len(factors))
    terms = [Term.from_factors((), model.names)]
    for row, factor in enumerate(factors, 1):
        column, offset, scale = row - len(transform), offsets[factor.signal], scales[factor.signal]
        transform[row, column] = 1.0 if factor.function == "sign" else 1 / scale
        transform[0, column] = 0.0 if factor.difference else -offset / scale
        limits = tuple(float(f"{offset + scale * limit:.{LIMIT_DIGITS}g}") for limit in factor.parameters)
        terms.append(Term.from_factors([factor._replace(parameters=limits)], model.names))
    transform *= scales[OUTPUT]
    full_transform = block_diag(transform, np.eye(len(model.noise_model.terms)))
    covariance = full_transform @ model.covariance @ full_transform.T
    errors = np.sqrt(covariance.diagonal()[: len(terms)])
    lost_digits = int(np.ceil(np.log10(1 + np.abs(offsets / scales).max())))
    return replace(
        model,
        terms=tuple(terms),
        coefficients=transform @ model.coefficients + offsets[OUTPUT] * (np.arange(len(terms)) == 0),
        standard_errors=np.where(errors > 0, errors, np.nan),
        covariance=covariance,
        scaler=None,
        output_limit=model.output_limit * scales[OUTPUT] + abs(offsets[OUTPUT]),
        digits=min(model.digits + lost_digits, MAX_DIGITS),
    )


def _is_convertible(factor: Factor) -> bool:
    return factor.function in (("", "sign") if factor.difference else ("", "clip"))
