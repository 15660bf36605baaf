"""The polynomial model of one output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from narxsweep.models.polynomial import model_file
from narxsweep.models.polynomial.base import PolynomialModel
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.equation_text import (
    MAX_DIGITS,
    format_noise_lines,
    format_number,
    format_scaling_lines,
    format_timing_lines,
    read_equation,
    write_equation,
)
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import Positive, validate_value
from narxsweep.utils.text import format_count

if TYPE_CHECKING:
    import pandas as pd


class PathStep(NamedTuple):
    """One step of a forward path: the term added, and the SSE and score of all terms up to it."""

    term: str
    sse: float
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Model(Equation, PolynomialModel):
    """A NARX model: process terms with their coefficients, a noise model, and the results of the fit.

    Attributes
    ----------
    terms : tuple of Term
        The process terms. The noise terms are in `noise_model`.
    coefficients : ndarray
        The coefficient of each process term.
    standard_errors : ndarray
        The standard error of each coefficient.
    covariance : ndarray or None
        The covariance of the process coefficients, followed by the noise model's; None if it is unknown.
    sse : float
        The one-step sum of squared errors on the `n_rows` training rows.
    score : float
        The criterion's value for these terms on the problem that was searched.
    certified : bool
        Whether these terms are proven to be the criterion's optimum.
    lower_bound : float or None
        After `exact`, a lower bound on the score of every subset.
    refined : bool
        Whether the coefficients minimise the free-run error, rather than the one-step error.
    path : tuple of PathStep
        After `dma`, the best model of every size that it reached: size k has the first k terms.
    notes : tuple of str
        What the fit selected, dropped or detected.
    digits : int
        The number of significant digits printed for coefficients: enough that rounding changes no prediction.
    ranges : tuple of (float, float) or None
        The minimum and maximum of each signal in the training data.
    columns : tuple of str or None
        The file columns that the command line read as the output and the inputs.
    closed_loop : bool
        Whether the training data was treated as recorded under feedback.
    """

    standard_errors: Floats
    sse: float = np.nan
    score: float = np.nan
    criterion: str = ""
    n_rows: int = 0
    algorithm: str = ""
    certified: bool = False
    lower_bound: float | None = None
    refined: bool = False
    covariance: Floats | None = None
    path: tuple[PathStep, ...] = ()
    notes: tuple[str, ...] = ()
    digits: int = MAX_DIGITS
    ranges: tuple[tuple[float, float], ...] | None = None
    columns: tuple[str, ...] | None = None
    closed_loop: bool = False

    @classmethod
    def from_fit(cls, equation: Equation, **statistics: Any) -> Model:
        """Create a model from an equation and the statistics of its fit.

        Parameters
        ----------
        equation : Equation
            The terms, coefficients and noise model.
        **statistics
            Values of the other attributes. Standard errors default to NaN.

        Returns
        -------
        Model
        """
        unknown_errors: dict[str, Any] = {"standard_errors": np.full(len(equation.terms), np.nan)}
        return cls(**model_file.get_fields(equation) | unknown_errors | statistics)

    @classmethod
    def from_equation(
        cls, equation: str, *, sample_time: float | None = None, inputs: Sequence[str] | None = None
    ) -> Model:
        """Parse an equation in a paper's notation, or in the format of `export("text")`.

        Parameters
        ----------
        equation : str
            A sum of terms, with or without `y(t) =` before it. Time may be `t`, `k` or `n`. Terms in the
            noise `e` make up the noise model.
        sample_time : float or None, default None
            The duration of one step.
        inputs : list of str or None, default None
            The inputs' names, in the order of their columns. By default `u1`, `u2` and so on are in the order
            of their numbers, and other names in the order in which they appear.

        Returns
        -------
        Model
            It simulates, validates, saves and exports like a fitted one, but has no standard errors.

        Examples
        --------
        >>> Model.from_equation("y(k) = 0.5y(k-1) + abs(u(k-1))").simulate([-1, -1, 1], [0]).tolist()
        [0.0, 1.0, 1.5]
        """
        inputs = validate_value("inputs", list[str] | None, [inputs] if isinstance(inputs, str) else inputs)
        parsed = read_equation(validate_value("equation", str, equation), inputs)
        return cls.from_fit(
            parsed, sample_time=validate_value("sample_time", Positive | None, sample_time) or parsed.sample_time
        )

    @cached_property
    def system(self) -> EquationSystem:
        return EquationSystem((self,), self.covariance)

    def to_pandas(self) -> "pd.DataFrame":
        """List the process terms.

        Returns
        -------
        pandas.DataFrame
            Each term's `coefficient` and `standard_error`.
        """
        import pandas as pd

        columns = {"coefficient": self.coefficients, "standard_error": self.standard_errors}
        return pd.DataFrame(columns, index=pd.Index(map(str, self.terms), name="term"))

    def encode(self) -> dict[str, Any]:
        return model_file.encode_model(self)

    def equation(self) -> str:
        """Return the equation with its standard errors, as `print` shows it."""
        return write_equation(self, self.digits, self.standard_errors)

    def summary(self) -> str:
        """Return one sentence with the model's size, algorithm, estimation method and score."""
        size = format_count(len(self.terms), "term")
        if not self.n_rows:
            return f"{size}, read from an equation."
        certificate = ", the certified optimum" if self.certified else ""
        is_white = self.noise_model.kind == "white"
        estimation = "refined for free running" if self.refined else "least squares" if is_white else "prediction error"
        method = {"validated": "the default method", "linear": "the linear method"}.get(self.algorithm, self.algorithm)
        return (
            f"{size} by {method} on {self.n_rows:,} rows ({estimation}); "
            f"SSE {self.sse:.6g}{f', {self.criterion} {self.score:.6g}' * bool(self.criterion)}{certificate}."
        )

    def __repr__(self) -> str:
        return "\n".join([self.equation(), self.summary(), *self.notes])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{escape(term.name)}</td><td>{format_number(value, self.digits)}</td><td>{error:.2g}</td></tr>"
            for term, value, error in zip(self.terms, self.coefficients, self.standard_errors, strict=True)
        )
        header = f"<tr><th>{escape(self.names[0])}(t) =</th><th>coefficient</th><th>standard error</th></tr>"
        remarks = [
            " ".join(format_noise_lines(self, self.digits, with_errors=True)),
            *format_scaling_lines(self, self.digits),
        ]
        remarks += [*format_timing_lines(self, self.digits), self.summary(), *self.notes]
        lines = "".join(f"<p>{escape(line)}</p>" for line in remarks if line)
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{header}{rows}</table>{lines}</div>'
