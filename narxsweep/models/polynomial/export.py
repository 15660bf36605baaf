"""Export of polynomial equations as standalone code, and as a CasADi expression."""

from math import prod
from typing import Any

from narxsweep.data.signals import get_equation_order
from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial import initial_samples
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.equation_text import MAX_DIGITS, format_timing_lines
from narxsweep.models.polynomial.system import LEVEL_ITERATIONS, EquationSystem
from narxsweep.models.source_code import render_template
from narxsweep.models.state_functions import MAX_WINDOW
from narxsweep.terms.functions import FUNCTIONS
from narxsweep.terms.term import OUTPUT
from narxsweep.utils.method_constants import MIN_ROWS_PER_PARAMETER

# How each language reads column `i` of the array `a` at a time such as `t-1`.
_SAMPLE_FORMATS = {
    "python": "{a}[{time}][{i}]",
    "c": "state->{a}[({time}) % rows][{i}]",
    "h": "",
    "matlab": "{a}({time}, {number})",
}


def render_code(system: EquationSystem, language: str, name: str, is_member: bool) -> str:
    remarks = list(
        dict.fromkeys(line for equation in system.equations for line in format_timing_lines(equation, MAX_DIGITS))
    )
    if system.decimation > 1:
        remarks.append(f"This code takes one step for each sample, so give it one sample in {system.decimation}.")
    drift = system.equations[0].drift
    if system.n_outputs > 1 and any(equation.drift for equation in system.equations):
        raise NarxsweepError("A model with several outputs and a drift cannot be exported as code.")
    if drift:
        remarks.append(
            "The drift's level is estimated from the initial samples. If those are constant, it is left out."
        )
    factors = [factor for equation in system.equations for term in equation.terms for factor in term.factors]
    return render_template(
        "polynomial",
        language,
        system.names,
        system.n_outputs,
        name=name,
        title="A NARX model",
        equations=[_build_equation_context(system, equation, language) for equation in system.equations]
        if _SAMPLE_FORMATS[language]
        else [],
        has_functions=any(factor.function for factor in factors),
        remarks=remarks,
        sample_time=system.sample_time and repr(float(system.sample_time)),
        lag=system.max_lag // system.decimation,
        order=system.order,
        drift=drift and repr(float(drift)),
        level_iterations=LEVEL_ITERATIONS,
        estimation=None if is_member else _describe_state_estimation(system),
        prefix=f"{name}_" * is_member,
    )


def _describe_state_estimation(system: EquationSystem) -> dict[str, object] | None:
    if not initial_samples.supports_state_estimation(system) or system.decimation > 1:
        return None
    return {
        "min_window": MIN_ROWS_PER_PARAMETER * system.order,
        "max_window": MAX_WINDOW,
        "iterations": 1 if system.is_linear else initial_samples.ITERATIONS,
        "step": initial_samples.DIFFERENCE_STEP,
        "is_tested": not system.has_output_noise,
    }


def _build_equation_context(system: EquationSystem, equation: Equation, language: str) -> dict[str, object]:
    scaler, order = equation.scaler, get_equation_order(system.equations.index(equation), len(system.names))

    def format_sample(signal: int, time: str) -> str:
        array, i = ("y", order[signal]) if order[signal] < system.n_outputs else ("u", order[signal] - system.n_outputs)
        text = _SAMPLE_FORMATS[language].format(a=array, time=time, i=i, number=i + 1)
        if equation.drift and signal == OUTPUT:
            text = f"({text} - (trend - {time.partition('-')[2]} * slope))"
        return f"(({text} - ({float(scaler.offset[signal])!r})) / {float(scaler.scale[signal])!r})" if scaler else text

    return {
        "products": [
            " * ".join(
                [f"({float(value)!r})", *(factor.format_source(language, format_sample) for factor in term.factors)]
            )
            for term, value in zip(equation.terms, equation.coefficients, strict=True)
        ],
        "limit": repr(float(equation.output_limit)),
        "restore": f" * {equation.output_scale!r} + ({float(scaler.offset[OUTPUT])!r})" if scaler else "",
        "trend": " + trend" if equation.drift else "",
    }


def trace_outputs(casadi: Any, system: EquationSystem, histories: list[list[Any]], inputs: list[Any]) -> list[Any]:
    """Return the outputs as expressions. `histories` has each signal's earlier samples, at the rate of the data."""
    current: list[Any] = []
    for output, equation in enumerate(system.equations):
        order, scaler, total = get_equation_order(output, len(system.names)), equation.scaling, 0.0
        samples = [
            [*history, present]
            for history, present in zip(histories, [*[0.0] * system.n_outputs, *inputs], strict=True)
        ]
        for term, coefficient in zip(equation.terms, equation.coefficients.tolist(), strict=True):
            values = []
            for factor in term.factors:
                offset, scale = float(scaler.offset[factor.signal]), float(scaler.scale[factor.signal])
                now, before = (
                    samples[order[factor.signal]][-1 - lag * system.decimation] for lag in (factor.lag, factor.max_lag)
                )
                x = (now - (before if factor.difference else offset)) / scale
                values.append(
                    FUNCTIONS[factor.function].symbolic(casadi, x, *factor.parameters) if factor.function else x
                )
            total += coefficient * prod(values)
        current.append(total * equation.output_scale + float(scaler.offset[OUTPUT]))
    return current
