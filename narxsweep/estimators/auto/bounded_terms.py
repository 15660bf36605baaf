"""Clipped terms, which keep a model bounded outside its training range.

With each signal clipped to its training range inside every product, only linear terms extrapolate, and a model with
a stable linear part cannot diverge. The clips are then relaxed as far as the model passes `is_robust`.
"""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.estimators.auto.stability import is_robust
from narxsweep.models.polynomial.equation import Equation
from narxsweep.search.design import Design
from narxsweep.terms.term import Product
from narxsweep.utils.method_constants import EXTRAPOLATION_GAIN, SATURATION_WIDTHS, SHORT_LAGS, STRESS_GAIN


def clip_products(design: Design, signals: Signals, range_factor: float = 1.0) -> dict[Product, Product]:
    """Map the clipped form of each unforced candidate to the candidate.

    Plain factors of products are clipped to `range_factor` times the signal's range.
    """
    values = design.scaler.apply(signals.values) if design.scaler else signals.values
    low, high = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    margins = (range_factor - 1) * (high - low) / 2
    low, high = low - margins, high + margins
    digits = np.ceil(np.log10(np.maximum(abs(low), abs(high)) / np.maximum(high - low, 1e-300))).clip(0, 14) + 3
    limits = [
        tuple(
            float(Context(int(n), rounding).create_decimal(end))
            for end, rounding in ((a, ROUND_FLOOR), (b, ROUND_CEILING))
        )
        for a, b, n in zip(low.tolist(), high.tolist(), digits, strict=True)
    ]

    def clip_product(product: Product) -> Product:
        if len(product) < 2:
            return product
        return tuple(
            sorted(f._replace(function="clip", parameters=limits[f.signal]) if f.is_plain else f for f in product)
        )

    return {clip_product(product): product for product in design.candidates.products[design.candidates.n_forced :]}


def create_saturation_terms(design: Design) -> list[Product]:
    """Return narrow clips about zero of each signal's first lags. They model friction and dead zones."""
    products: list[Product] = []
    multiplied = sorted(
        {f for product in design.candidates.products if len(product) > 1 for f in product if f.is_plain}
    )
    zeros = (
        design.scaler.apply(np.zeros((len(design.values), 1)))[:, 0] if design.scaler else np.zeros(len(design.values))
    )
    for signal, (values, zero) in enumerate(zip(design.values, zeros.tolist(), strict=True)):
        for factor in [factor for factor in multiplied if factor.signal == signal][: SHORT_LAGS // 2]:
            for width in np.nanstd(values) * np.array(SATURATION_WIDTHS):
                if width and np.nanmin(values) < zero + width and zero - width < np.nanmax(values):
                    limits = tuple(
                        round(zero + float(end), 2 - int(np.floor(np.log10(width)))) for end in (-width, width)
                    )
                    products.append((factor._replace(function="clip", parameters=limits),))
    return products


def relax_clips(equations: Sequence[Equation], design: Design, signals: Signals) -> list[Equation]:
    """Remove the clips in products if all `equations` are then robust, or else widen them if the first is.

    Neither changes the terms' values on the training samples. The others are the folds' fits, since one equation may
    pass by chance.
    """
    originals = clip_products(design, signals)
    wide = {product: clipped for clipped, product in clip_products(design, signals, EXTRAPOLATION_GAIN).items()}

    def replace_products(clipped: Equation, replacements: dict[Product, Product]) -> Equation:
        coefficients = {replacements.get(p, p): value for p, value in clipped.get_coefficients_by_product().items()}
        return design.create_equation(coefficients, clipped.noise_model.kind)

    unclipped = [replace_products(each, originals) for each in equations]
    if all(is_robust(each, signals, STRESS_GAIN) for each in unclipped):
        return unclipped
    wider = [
        replace_products(each, {tight: wide[product] for tight, product in originals.items()}) for each in equations
    ]
    return wider if is_robust(wider[0], signals, STRESS_GAIN / 2) else list(equations)
