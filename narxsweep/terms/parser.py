"""Reading terms and sums of terms, as this package prints them and as papers do.

sum     = [sign] product {sign product}
product = power {["*" | "/"] power}
power   = atom ["^" integer]
atom    = number | signal ["^" integer] "(" time ")" | function "(" sum {"," number} ")" | "|" sum "|" | "(" sum ")"
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product

from narxsweep.data.in_memory import make_default_names
from narxsweep.errors import NarxsweepError
from narxsweep.terms.functions import FUNCTIONS
from narxsweep.terms.term import (
    DISTURBANCE,
    INNOVATION,
    MAX_DEGREE,
    Factor,
    Product,
    Term,
    get_signal_name,
    require_function,
    validate_term,
)

Sum = dict[Product, float]  # each product's coefficient

MAX_PRODUCTS = 100_000
MAX_NESTING_DEPTH = 50

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+−]?\d+)?"
_MINUS = "-−–"
_EXPONENT = r"(?:\^|\*\*)\s*\{?\s*([-+−]?\d{1,3})\s*\}?|(⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3})"
_TIME = rf"[(\[]\s*[tkn]\s*(?:([{_MINUS}+])\s*(\d{{1,9}})\s*)?[)\]]"
_PLAIN_CHARACTERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−–", "0123456789---")
_ANY_SIGNAL = re.compile(rf"([^\W\d][^\W⁰¹²³⁴⁵⁶⁷⁸⁹]*)\s*(?:{_EXPONENT})?\s*{_TIME}", re.I)
_FUNCTION_ALIASES = {"sgn": "sign"}
_INNOVATION_ALIASES = ("ε", "ξ")
_TYPESETTING = {  # plain-text replacements for LaTeX and subscripts, applied in order
    r"\\(?:left|right|bigl|bigr|q?quad)(?![a-z])|\\[,;!\\ ]|\\(?:begin|end)\{[a-z*]+\}|[&$]": " ",
    r"\\(?:operatorname|mathrm|text|hat|widehat)\s*\{(\w+)\}": r" \1",
    r"\\(?:cdot|times)": "*",
    r"\\[lr]vert": "|",
    r"\\(?:varepsilon|epsilon|xi)": " e",
    rf"\\({'|'.join(FUNCTIONS)})": r" \1",
    r"_\{(\d+)\}": r"_\1",
    rf"(\^\{{?\d+\}}?)?_(?:\{{(\s*[tkn]\s*(?:[{_MINUS}+]\s*\d+\s*)?)\}}|([tkn])\b(?!\s*(?:\^\d+)?[(\[]))": r"\1(\2\3)",
}


def parse_term(text: str, names: Sequence[str]) -> Term:
    """Parse a term such as `y(t-1)^2*abs(u(t-2))`. `y` and `u` are also aliases of named signals."""
    return _parse_term_cached(text.strip(), tuple(names))


def parse_sum(text: str, names: Sequence[str], lead: int = 0) -> Sum:
    """Parse a sum into its expanded products and their coefficients. `lead` is added to every lag."""
    return _Parser(text, tuple(names), lead).parse()


def parse_function(text: str) -> tuple[str, tuple[float, ...]] | None:
    """Return the name and parameters of `abs` or `clip(-0.4,0.4)`, or None if `text` has another form."""
    if not (match := re.fullmatch(rf"\s*(\w+)\s*(?:\(((?:\s*[-+]?{NUMBER}\s*[,)])+))?\s*", text)):
        return None
    name, parameters = match[1].lower(), tuple(map(_parse_number, re.findall(rf"[-+]?{NUMBER}", match[2] or "")))
    require_function(name, parameters)
    return name, parameters


def strip_typesetting(text: str) -> str:
    """Convert LaTeX spacing, operators and subscripts such as `y_{k-1}` to plain text."""
    for pattern, plain in _TYPESETTING.items():
        text = re.sub(pattern, plain, text)
    return text


def split_equation(text: str) -> tuple[str | None, int, str]:
    """Return the output name, its time offset and the right-hand side of an equation such as `y(t+1) = ...`.

    Any further terms on the left, as in the ARMAX form `y(t) - 0.5y(t-1) = ...`, are moved to the right.
    """
    if not (left := re.match(rf"\s*(.+?)\s*{_TIME}\s*([{_MINUS}+][^=]*{_TIME}\s*)?=", text, re.I)):
        return None, 0, text
    name, right = left[1], text[left.end() :].rstrip(".,; ")
    bare = unicodedata.normalize("NFD", name).replace("\N{COMBINING CIRCUMFLEX ACCENT}", "")
    is_estimate = name not in right and bare in find_signal_names(right, name)  # as in ŷ(t) = 0.5y(t-1)
    return (
        bare if is_estimate else name,
        _parse_offset(left[2], left[3]),
        f"{right} - ({left[4]})" if left[4] else right,
    )


def find_signal_names(text: str, output: str = "y") -> tuple[str, ...]:
    """Return `output`, then the inputs in `text`, in order of appearance unless they are numbered."""
    reserved = {output.casefold(), "e", *_INNOVATION_ALIASES}
    names_by_key = {match[1].casefold(): match[1] for match in _ANY_SIGNAL.finditer(text)}
    inputs = [name for folded, name in names_by_key.items() if folded not in reserved]
    if function := next((name for name in inputs if name.casefold() in FUNCTIONS), None):
        raise NarxsweepError(f"{function} applies to a lagged signal, as in {function}(u(t-1)), and not to time.")
    return (output, *order_input_names(inputs))


def order_input_names(inputs: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct `inputs`. If all are numbered, such as u1 and u3, return all up to the highest number."""
    numbered = [re.fullmatch(r"u_?([1-9]\d?)?", name, re.I) for name in inputs]
    if all(numbered):
        return make_default_names(max((int(match[1] or 1) for match in numbered if match), default=0))[1:]
    return tuple(dict.fromkeys(inputs))


@lru_cache(maxsize=4096)
def _parse_term_cached(text: str, names: tuple[str, ...]) -> Term:
    parsed = parse_sum(text, names)
    if list(parsed.values()) != [1.0]:
        raise NarxsweepError(f"'{text}' is not a term. {_format_syntax_hint(names)}")
    return validate_term(Term.from_factors(next(iter(parsed)), names))


class _Parser:
    def __init__(self, text: str, names: tuple[str, ...], lead: int) -> None:
        self.text, self.names, self.lead, self.position, self.depth = text, names, lead, 0, 0
        numbered = {f"u{mark}{i}": i for i in range(1, len(names)) for mark in ("", "_")}
        noise = {get_signal_name(signal, names): signal for signal in (DISTURBANCE, INNOVATION)}
        self.signals = dict.fromkeys(_INNOVATION_ALIASES, INNOVATION) | noise | numbered
        for name_set in make_default_names(len(names) - 1), [name.casefold() for name in names], names:
            self.signals |= {name: index for index, name in enumerate(name_set)}
        any_name = "|".join(map(re.escape, sorted(self.signals, key=len, reverse=True)))
        self.lagged_signal = rf"({any_name})\s*(?:{_EXPONENT})?\s*{_TIME}"

    def parse(self) -> Sum:
        total = self.parse_sum()
        if not self.consume(r"[.,;]?\s*$"):
            raise self.make_syntax_error()
        if not all(map(math.isfinite, total.values())):
            raise NarxsweepError(f"A coefficient in '{self.text.strip()[:60]}' is too large for floating point.")
        return total

    def parse_sum(self, inside_bars: bool = False) -> Sum:
        self.depth += 1
        if self.depth > MAX_NESTING_DEPTH:
            raise self.make_syntax_error()
        total: Sum = {}
        while (signs := self.consume(rf"[{_MINUS}+][{_MINUS}+\s]*")) or not total:
            sign = (-1) ** sum(mark in _MINUS for mark in signs[0]) if signs else 1
            for factors, coefficient in self.parse_product(inside_bars).items():
                total[factors] = total.get(factors, 0.0) + sign * coefficient
        self.depth -= 1
        return total

    def parse_product(self, inside_bars: bool) -> Sum:
        result = self.parse_power()
        while True:
            if self.consume("/"):
                if not (divisor := self.require_constant(self.parse_power())):
                    raise self.make_syntax_error()
                result = {factors: coefficient / divisor for factors, coefficient in result.items()}
            elif self.consume(r"[*·⋅×]") or self.peek(self.lagged_signal) or self.peek(r"[^\W\d]|[(\[]"):
                result = _multiply_sums(result, self.parse_power())
            elif not inside_bars and self.peek(r"\|"):
                result = _multiply_sums(result, self.parse_power())
            else:
                return result

    def parse_power(self) -> Sum:
        base = self.parse_atom()
        return self.raise_to_power(base, exponent[1] or exponent[2]) if (exponent := self.consume(_EXPONENT)) else base

    def parse_atom(self) -> Sum:
        if lagged := self.consume(self.lagged_signal):
            name, after_caret, superscript, sign, distance = lagged.groups()
            signal = self.signals[name if name in self.signals else name.casefold()]
            factor = Factor(signal, self.lead - _parse_offset(sign, distance))
            return self.raise_to_power({(factor,): 1.0}, after_caret or superscript or "1")
        if number := self.consume(NUMBER):
            return {(): _parse_number(number[0])}
        if self.consume(rf"[{_MINUS}](?=[\d.])"):  # as in y(t-1)*-0.5
            return _multiply_sums({(): -1.0}, self.parse_power())
        if self.consume(r"\|"):
            return self.parse_call("abs", self.parse_sum(inside_bars=True), r"\|")
        if not self.peek(_ANY_SIGNAL.pattern) and (call := self.consume(r"([a-z]+)\s*\(")):
            return self.parse_call(_FUNCTION_ALIASES.get(call[1].lower(), call[1].lower()), self.parse_sum(), r"\)")
        if self.consume(r"[(\[]"):
            inner = self.parse_sum()
            if self.consume(r"[)\]]"):
                return {(argument,): 1.0} if (argument := _as_argument(inner)) else inner
        raise self.make_syntax_error()

    def parse_call(self, name: str, argument: Sum, closing: str) -> Sum:
        parameters = []
        while self.consume(","):
            parameters.append(self.require_constant(self.parse_sum()))
        require_function(name, parameters)
        if not self.consume(closing):
            raise self.make_syntax_error()
        if not (factor := _as_argument(argument)):
            raise NarxsweepError(
                f"{name} applies only to one lagged signal, or to its first difference, as in {name}(y(t-1)-y(t-2))."
            )
        return {(factor._replace(function=name, parameters=tuple(parameters)),): 1.0}

    def raise_to_power(self, base: Sum, exponent_text: str) -> Sum:
        exponent = int(exponent_text.translate(_PLAIN_CHARACTERS))
        if list(base) == [()] and base[()]:  # as in 3×10^-4
            return {(): math.prod([base[()] if exponent > 0 else 1 / base[()]] * abs(exponent))}
        if not 1 <= exponent <= MAX_DEGREE:
            raise NarxsweepError(f"A power of {exponent} is out of range: a term has a degree of 1 to {MAX_DEGREE}.")
        result = base
        for _ in range(exponent - 1):
            result = _multiply_sums(result, base)
        return result

    def require_constant(self, value: Sum) -> float:
        if list(value) != [()]:
            raise NarxsweepError(f"In '{self.text.strip()[:60]}', a divisor or a function's parameter is not a number.")
        return value[()]

    def peek(self, pattern: str) -> re.Match[str] | None:
        while self.text[self.position : self.position + 1].isspace():
            self.position += 1
        return _compile_pattern(pattern).match(self.text, self.position)

    def consume(self, pattern: str) -> re.Match[str] | None:
        if match := self.peek(pattern):
            self.position = match.end()
        return match

    def make_syntax_error(self) -> NarxsweepError:
        rest = " ".join(self.text[self.position : self.position + 30].split())
        location = f"at '{rest}'" if rest else "at its end"
        excerpt = " ".join(self.text.split())[:60]
        return NarxsweepError(
            f"'{excerpt}' is not a term or a sum of terms, {location}. {_format_syntax_hint(self.names)}"
        )


def _format_syntax_hint(names: tuple[str, ...]) -> str:
    return f"Write a term like {names[0]}(t-1)^2*{names[-1]}(t-2), with: {', '.join(names)}."


def _parse_number(text: str) -> float:
    return float(text.translate(_PLAIN_CHARACTERS))


def _parse_offset(sign: str | None, distance: str | None) -> int:
    return int(distance or 0) * (1 if sign == "+" else -1)


def _multiply_sums(left: Sum, right: Sum) -> Sum:
    if len(left) * len(right) > MAX_PRODUCTS:
        raise NarxsweepError(f"Multiplied out, the equation has over {MAX_PRODUCTS:,} terms.")
    result: Sum = {}
    for (first, a), (second, b) in product(left.items(), right.items()):
        factors = tuple(sorted(first + second))
        result[factors] = result.get(factors, 0.0) + a * b
    return result


def _as_argument(value: Sum) -> Factor | None:
    """Return `value` as a factor if it is one lagged signal or a signal's first difference, else None."""
    products = sorted(value)
    if len(products[0]) != 1 or (first := products[0][0]).function:
        return None
    if value == {(first,): 1.0}:
        return first
    is_difference = value == {(first,): 1.0, (first._replace(lag=first.lag + 1),): -1.0}
    return first._replace(difference=True) if is_difference and first.is_plain and not first.is_noise else None


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I)
