"""The model of a plant with several outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from narxsweep.data.signals import get_equation_order
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.models.polynomial import model_file
from narxsweep.models.polynomial.base import PolynomialModel
from narxsweep.models.polynomial.equation_text import MAX_DIGITS, read_equations
from narxsweep.models.polynomial.model import Model, PathStep
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.terms.term import Term
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import Positive, validate_value

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class CoupledModel(EquationSystem, PolynomialModel):
    """A model with several outputs, simulated jointly. `model[name]` or `model[0]` is one output's equation.

    Attributes
    ----------
    equations : tuple of Model
        One model per output. Used alone, each takes the other outputs as its first inputs.
    notes : tuple of str
        What the fit selected or detected for the outputs jointly.
    """

    equations: tuple[Model, ...]
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for i, equation in enumerate(self.equations):
            names = tuple(
                self.names[signal] for signal in get_equation_order(i, len(self.names)) if i < len(self.names)
            )
            if (equation.names, equation.sample_time, equation.decimation) != (
                names,
                self.sample_time,
                self.decimation,
            ):
                raise NarxsweepError("The equations do not all have the same signals and the same sample time.")
            for term in equation.terms + equation.noise_model.terms:
                if any(factor.lag == 0 and factor.signal < self.n_outputs for factor in term.factors):
                    raise NarxsweepError(
                        f"The term '{term}' uses another output at time t; its lag must be at least 1."
                    )

    @classmethod
    def from_equations(
        cls, equations: str | Sequence[str], *, sample_time: float | None = None, inputs: Sequence[str] | None = None
    ) -> CoupledModel:
        """Parse one equation per output, in a paper's notation or in the format of `export("text")`.

        Parameters
        ----------
        equations : str or list of str
            A list, or one text in which each equation starts a line. Each names its output on the left.
        sample_time : float or None, default None
            The duration of one step.
        inputs : list of str or None, default None
            The inputs' names in column order, as for `Model.from_equation`.

        Returns
        -------
        CoupledModel

        Examples
        --------
        >>> model = CoupledModel.from_equations(["a(t) = 0.5b(t-1) + u(t-1)", "b(t) = a(t-1)"])
        >>> model.equilibrium(1).round(9).tolist()
        [2.0, 2.0]
        """
        inputs = validate_value("inputs", list[str] | None, [inputs] if isinstance(inputs, str) else inputs)
        parsed = read_equations(validate_value("equations", str | list[str], equations), inputs)
        sample_time = validate_value("sample_time", Positive | None, sample_time)
        return cls(
            tuple(Model.from_fit(equation, sample_time=sample_time or equation.sample_time) for equation in parsed)
        )

    @cached_property
    def system(self) -> EquationSystem:
        return EquationSystem(self.equations, self.covariance, self.correlation)

    @property
    def closed_loop(self) -> bool:
        return any(equation.closed_loop for equation in self.equations)

    @property
    def n_rows(self) -> int:
        return self.equations[0].n_rows

    @property
    def terms(self) -> tuple[tuple[Term, ...], ...]:
        """Each output's process terms."""
        return tuple(equation.terms for equation in self.equations)

    @property
    def coefficients(self) -> tuple[Floats, ...]:
        """The coefficients of each output's `terms`."""
        return tuple(equation.coefficients for equation in self.equations)

    @property
    def refined(self) -> bool:
        """Whether the coefficients minimise the free-run error."""
        return all(equation.refined for equation in self.equations)

    @property
    def digits(self) -> int:
        return max((equation.digits for equation in self.equations), default=MAX_DIGITS)

    @property
    def ranges(self) -> tuple[tuple[float, float], ...] | None:
        return self.equations[0].ranges

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.equations[0].columns

    def __getitem__(self, output: int | str) -> Model:
        if isinstance(output, str) and output not in self.output_names:
            raise create_unknown_name_error("output", output, self.output_names)
        return self.equations[self.output_names.index(output) if isinstance(output, str) else output]

    def to_pandas(self) -> "pd.DataFrame":
        """List the process terms.

        Returns
        -------
        pandas.DataFrame
            The `coefficient` and `standard_error` of each output's terms.
        """
        import pandas as pd

        return pd.concat({equation.names[0]: equation.to_pandas() for equation in self.equations}, names=["output"])

    def encode(self) -> dict[str, Any]:
        return model_file.encode_system(self, self.notes)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [*map(repr, self.equations), "\n".join(self.notes)]))

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        tables = "".join(equation._repr_html_() for equation in self.equations)
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}{notes}</div>'


def decode_polynomial_model(content: dict[str, Any]) -> Model | CoupledModel:
    stored, shared = model_file.decode_equations(content)
    for model_fields in stored:
        model_fields["path"] = tuple(PathStep(*step) for step in model_fields["path"])
    models = tuple(Model(**model_fields) for model_fields in stored)
    return CoupledModel(models, **shared) if shared else models[0]
