"""The base class of the built-in model families, which can be saved and exported."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.models.base import BaseModel
from narxsweep.models.model_file import serialize_content, write_model_file
from narxsweep.models.source_code import CODE_LANGUAGES, DEFAULT_NAME, LANGUAGE_BY_SUFFIX, make_code_identifier
from narxsweep.utils.arrays import Floats
from narxsweep.utils.extras import import_extra
from narxsweep.utils.generated_files import add_mark
from narxsweep.utils.settings import validate_value


class PortableModel(BaseModel):
    """A model with a file format, code exports and a CasADi function."""

    if TYPE_CHECKING:

        @property
        def columns(self) -> tuple[str, ...] | None:
            """The file columns that the command line read as the outputs and the inputs."""

    @abstractmethod
    def encode(self) -> dict[str, Any]:
        """Return the content of the model's file."""

    @abstractmethod
    def render_code(self, language: str, identifier: str, is_member: bool = False) -> str:
        """Return code that simulates the model. As an ensemble's member, a polynomial starts from measured samples."""

    @abstractmethod
    def trace_step(self, casadi: Any, state: list[Any], u: list[Any]) -> tuple[list[Any], list[Any]]:
        """Return `update_state` and `compute_output` as CasADi expressions."""

    def fit_member_state(self, window: Signals) -> Floats:
        """Return the state after `window`, as the code for a member of an ensemble estimates it."""
        return self.fit_state(window)

    def render_equation(self, language: str) -> str:
        raise NarxsweepError(f"Only a polynomial model has an equation to export as {language}. Export code instead.")

    def to_json(self) -> str:
        """Return the text of the model's file."""
        return serialize_content(self.encode())

    def save(self, path: str | Path) -> None:
        """Write the model as versioned JSON, for `load_model`.

        Parameters
        ----------
        path : str or Path
            A new file, or an earlier model file. Any other existing file is an error, and is not modified.
        """
        write_model_file(self.to_json(), Path(path).expanduser())

    def export(self, language: str, name: str = DEFAULT_NAME) -> str:
        """Write the model in another language.

        Parameters
        ----------
        language : str
            `python`, `c` or `matlab` for code that simulates it; `h` for the C header; `text` or `latex` for the
            equation of a polynomial model.
        name : str, default "narx"
            The file name without its suffix. It prefixes the C identifiers and names the MATLAB function.

        Returns
        -------
        str
        """
        suffixes, name = (
            {each: suffix for suffix, each in LANGUAGE_BY_SUFFIX.items()},
            validate_value("name", str, name),
        )
        if language not in suffixes:
            raise create_unknown_name_error("language", language, suffixes)
        if language not in CODE_LANGUAGES:
            return self.render_equation(language)
        code = self.render_code(language, make_code_identifier(name, language))
        return add_mark(code.encode(), suffixes[language]).decode()

    def to_casadi(self) -> Any:
        """Convert one step of the noise-free model to CasADi, for optimal control.

        Returns
        -------
        casadi.Function
            It maps the state `x`, as `estimate_state` returns it, and the inputs `u` to `x_next` and the outputs `y`.
        """
        casadi = import_extra("casadi", extra="casadi", purpose="to_casadi")
        state, u = casadi.SX.sym("x", self.n_states), casadi.SX.sym("u", len(self.input_names))
        results = self.trace_step(casadi, state.elements(), u.elements())
        vectors = [casadi.SX(casadi.vertcat(*each)) for each in results]
        return casadi.Function("step", [state, u], vectors, ["x", "u"], ["x_next", "y"])
