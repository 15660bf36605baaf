"""Export to LaTeX that needs only `amsmath`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from narxsweep.data.in_memory import make_default_names
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.equation_text import MAX_DIGITS, format_number, format_timing_lines
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.terms.term import DISTURBANCE, INNOVATION, OUTPUT, Term, get_signal_name
from narxsweep.utils.arrays import Floats
from narxsweep.utils.text import escape_latex, replace_control_characters

MAX_ROW_LENGTH = 60  # characters of plain text that fit on a line of an article

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon "
    "varphi chi psi omega A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P Sigma T Upsilon Phi X Psi Omega "
    "mu Omega Delta phi epsilon vartheta pm times cdot infty partial"
)
_LETTERS = "αβγδεζηθικλμνξοπρςστυφχψωΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ\N{MICRO SIGN}\N{OHM SIGN}∆ϕϵϑ±×·∞∂"
_MATHS = {letter: "\\" * (len(name) > 1) + name for letter, name in zip(_LETTERS, _GREEK.split(), strict=True)}
_MATHS |= {"°": r"{}^\circ", "−": "-"} | {
    mark: f"{{}}^{plain}" for mark, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)
}
_MATHS |= {mark: f"{{}}_{digit}" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_TEXT = dict(zip("ßæÆœŒøØłŁı", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L", "i"], strict=True))
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def render_latex(system: EquationSystem, digits: int) -> str:
    """Return an `align*` block. A name that LaTeX's default fonts cannot set becomes y or u, with a comment."""
    symbols, comments = {}, ""
    for name, fallback in zip(system.names, make_default_names(len(system.input_names), system.n_outputs), strict=True):
        while fallback in system.names and fallback != name:
            fallback += "'"
        symbols[name] = _format_symbol(name) or re.sub(r"\d+", r"_{\g<0>}", fallback)
        comments += "" if _format_symbol(name) else f"% {symbols[name]} is {replace_control_characters(name)}\n"
    lines = [
        line
        for i, equation in enumerate(system.equations)
        for line in _format_equation_lines(equation, symbols, digits, f"_{{{i + 1}}}" * (system.n_outputs > 1))
    ]
    remarks = dict.fromkeys(line for equation in system.equations for line in format_timing_lines(equation, digits))
    lines += [rf"&\text{{{escape_latex(remark)}}}" for remark in remarks]
    return "\\begin{align*}\n" + comments + " \\\\\n".join(lines) + "\n\\end{align*}\n"


def _format_symbol(name: str) -> str | None:
    if re.fullmatch("[a-zA-Z]", name):
        return name
    if name in _MATHS:
        return _MATHS[name]
    parts: list[str] = []
    for letter in "".join(
        c if c in _MATHS else unicodedata.normalize("NFKD", c) for c in replace_control_characters(name)
    ):
        if letter in _ACCENTS and parts:
            parts[-1] = parts[-1] if parts[-1].startswith("$") else f"\\{_ACCENTS[letter]}{{{parts[-1]}}}"
        elif letter in _MATHS or letter in _TEXT:
            parts.append(f"${_MATHS[letter]}$" if letter in _MATHS else f"{{\\{_TEXT[letter]}}}")
        elif letter.isascii():
            parts.append(escape_latex(letter))
        else:
            return None
    return rf"\text{{{''.join(parts)}}}"


def _format_equation_lines(equation: Equation, symbols: dict[str, str], digits: int, subscript: str) -> list[str]:
    """Return one equation's lines. `subscript` distinguishes its noise and scaled signals from other equations'."""

    def format_signed(value: float, digits: int = digits) -> str:
        text = ("-" if value < 0 else "+") + format_number(abs(value), digits)
        return re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text)

    def format_signal(signal: int) -> str:
        name = get_signal_name(signal, equation.names)
        if signal >= DISTURBANCE:
            return f"{_format_symbol(name)}{subscript}"
        return rf"\widetilde{{{symbols[name]}}}{subscript}" if equation.scaler else symbols[name]

    def format_sample(signal: int, time: str) -> str:
        return f"{format_signal(signal)}({time})"

    def format_sum(left: int, terms: Sequence[Term], values: Floats, suffix: str) -> list[str]:
        rows, length = [""], 0
        for term, value in zip(terms, values, strict=True):
            width = len(term.name) + len(format_number(value, digits))
            if length and length + width > MAX_ROW_LENGTH:
                rows, length = [*rows, ""], 0
            powers = [
                (factor.format_source("latex", format_sample), power) for factor, power in Counter(term.factors).items()
            ]
            rows[-1] += " " + format_signed(value) + "".join(rf"\,{text}" + f"^{{{p}}}" * (p > 1) for text, p in powers)
            length += width
        rows[-1] += suffix
        return [
            f"{format_sample(left, 't')} &= {rows[0].removeprefix(' +').strip()}",
            *(rf"&\quad{row}" for row in rows[1:]),
        ]

    noise = equation.noise_model
    is_in_equation = bool(noise.terms) and noise.kind == "arma"
    lines = format_sum(
        OUTPUT, equation.terms, equation.coefficients, f" + {format_sample(DISTURBANCE, 't')}" * is_in_equation
    )
    if is_in_equation:
        lines += format_sum(DISTURBANCE, noise.terms, noise.coefficients, f" + {format_sample(INNOVATION, 't')}")
    if scaler := equation.scaler:
        for signal, (name, offset, scale) in enumerate(zip(equation.names, scaler.offset, scaler.scale, strict=True)):
            shifted = f"{symbols[name]} {format_signed(-offset, MAX_DIGITS)}"
            lines.append(f"{format_signal(signal)} &= ({shifted}) / ({format_signed(scale).removeprefix('+')})")
    return lines
