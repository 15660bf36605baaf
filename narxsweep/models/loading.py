"""Reading a model file of any family."""

from pathlib import Path
from typing import Any

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.models.ensemble.model import decode_ensemble
from narxsweep.models.model_file import FORMAT_VERSION, InvalidFieldError, parse_content, read_model_file
from narxsweep.models.polynomial.coupled import decode_polynomial_model
from narxsweep.models.portable import PortableModel
from narxsweep.models.state_space.model import decode_state_space_model


def load_model(path: str | Path) -> Any:
    """Read a model file.

    Parameters
    ----------
    path : str or Path
        A file that `save` or `narxsweep fit --save` wrote, in this release or an earlier one.

    Returns
    -------
    Model, CoupledModel, StateSpaceModel or EnsembleModel
    """
    path = Path(path).expanduser()
    return parse_model(read_model_file(path), path)


def parse_model(data: bytes, source: object) -> PortableModel:
    """Return the model in the content of a model file. Errors name `source`."""
    if (content := parse_content(data)) is None:
        raise NarxsweepError(f"{source} is not a narxsweep model file.")
    if (version := content.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise NarxsweepError(f"{source} has format version {version}; upgrade narxsweep to read it.")
    try:
        return (
            decode_ensemble(content, _decode_member) if content.get("family") == "ensemble" else _decode_member(content)
        )
    except InvalidFieldError as error:
        raise NarxsweepError(f"{source} is damaged at {error}") from None
    except NarxsweepError as error:
        raise NarxsweepError(f"{source} is damaged. {error}") from None


def _decode_member(content: dict[str, Any]) -> PortableModel:
    decoders = {"polynomial": decode_polynomial_model, "state_space": decode_state_space_model}
    if (family := str(content.get("family", "polynomial"))) not in decoders:
        raise create_unknown_name_error("family", family, decoders)
    return decoders[family](content)
