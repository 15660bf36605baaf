"""The functions that a factor may apply. A new one is one more entry in `FUNCTIONS`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from narxsweep.utils.jit import inlined

MAX_PARAMETERS = 2


class Function(NamedTuple):
    """A function of x and of up to two fixed parameters, a and b, with its template for each export language."""

    value: Callable[[float, float, float], float]
    derivative: Callable[[float, float, float], float]
    python: str
    c: str
    matlab: str
    latex: str
    symbolic: Callable[..., Any]  # of the module `casadi`, x and the parameters
    parameters: tuple[str, ...] = ()  # their names, in ascending order of value


FUNCTIONS = {
    "abs": Function(
        value=lambda x, a, b: abs(x),
        derivative=lambda x, a, b: np.sign(x),
        python="abs({x})",
        c="fabs({x})",
        matlab="abs({x})",
        latex=r"\lvert {x}\rvert",
        symbolic=lambda casadi, x: casadi.fabs(x),
    ),
    "sign": Function(
        value=lambda x, a, b: np.sign(x),
        derivative=lambda x, a, b: 0.0,
        python="(int({x} > 0) - int({x} < 0))",
        c="(({x} > 0) - ({x} < 0))",
        matlab="sign({x})",
        latex=r"\operatorname{{sign}}({x})",
        symbolic=lambda casadi, x: casadi.sign(x),
    ),
    "sqrt": Function(  # signed, as the flow through an orifice is
        value=lambda x, a, b: np.copysign(np.sqrt(abs(x)), x),
        derivative=lambda x, a, b: 0.5 / np.sqrt(abs(x)) if x else 0.0,
        python="math.copysign(math.sqrt(abs({x})), {x})",
        c="copysign(sqrt(fabs({x})), {x})",
        matlab="(sign({x}) * sqrt(abs({x})))",
        latex=r"\bigl(\operatorname{{sign}}({x})\sqrt{{\lvert {x}\rvert}}\bigr)",
        symbolic=lambda casadi, x: casadi.sign(x) * casadi.sqrt(casadi.fabs(x)),
    ),
    "tanh": Function(
        value=lambda x, a, b: np.tanh(x),
        derivative=lambda x, a, b: 1.0 - np.tanh(x) * np.tanh(x),
        python="math.tanh({x})",
        c="tanh({x})",
        matlab="tanh({x})",
        latex=r"\tanh({x})",
        symbolic=lambda casadi, x: casadi.tanh(x),
    ),
    "sin": Function(
        value=lambda x, a, b: np.sin(x),
        derivative=lambda x, a, b: np.cos(x),
        python="math.sin({x})",
        c="sin({x})",
        matlab="sin({x})",
        latex=r"\sin({x})",
        symbolic=lambda casadi, x: casadi.sin(x),
    ),
    "cos": Function(
        value=lambda x, a, b: np.cos(x),
        derivative=lambda x, a, b: -np.sin(x),
        python="math.cos({x})",
        c="cos({x})",
        matlab="cos({x})",
        latex=r"\cos({x})",
        symbolic=lambda casadi, x: casadi.cos(x),
    ),
    "exp": Function(
        value=lambda x, a, b: np.exp(x),
        derivative=lambda x, a, b: np.exp(x),
        python="math.exp({x})",
        c="exp({x})",
        matlab="exp({x})",
        latex=r"\exp({x})",
        symbolic=lambda casadi, x: casadi.exp(x),
    ),
    "clip": Function(
        value=lambda x, a, b: a if x < a else b if x > b else x,
        derivative=lambda x, a, b: 1.0 if a < x < b else 0.0,
        python="min(max({x}, {a}), {b})",
        c="fmin(fmax({x}, {a}), {b})",
        matlab="min(max({x}, {a}), {b})",
        latex=r"\operatorname{{clip}}({x}, {a}, {b})",
        symbolic=lambda casadi, x, a, b: casadi.fmin(casadi.fmax(x, a), b),
        parameters=("low", "high"),
    ),
}

# Compiled code identifies a function by its 1-based index in the table. Code 0 is the identity.
CODES = {name: code for code, name in enumerate(["", *FUNCTIONS])}


def _build_dispatcher(cases: Sequence[Callable[[float, float, float], float]]) -> Any:
    """Return a compiled function of (code, x, a, b) that applies `cases[code]`."""
    first = inlined(cases[0])
    if len(cases) == 1:
        return inlined(lambda code, x, a, b: first(x, a, b))
    remaining = _build_dispatcher(cases[1:])
    return inlined(lambda code, x, a, b: first(x, a, b) if code == 0 else remaining(code - 1, x, a, b))


evaluate_function = _build_dispatcher([lambda x, a, b: x, *(function.value for function in FUNCTIONS.values())])
evaluate_derivative = _build_dispatcher(
    [lambda x, a, b: 1.0, *(function.derivative for function in FUNCTIONS.values())]
)
