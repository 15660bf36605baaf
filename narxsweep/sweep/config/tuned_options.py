"""Option files for tuned algorithms. Each lists its tuning data, so that a report can detect overlap."""

import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from narxsweep.errors import NarxsweepError
from narxsweep.utils.generated_files import write_generated_files
from narxsweep.utils.registry import get_import_path
from narxsweep.utils.text import replace_control_characters

TUNED_ON = "_tuned_on_"  # the key of the data ids; it is not a setting, and is not hashed into run ids
TUNED_SUFFIX = "_tuned"


class TunedOption(NamedTuple):
    """An algorithm's stored record, a description of how it was selected, and the ids of its tuning data."""

    group: str
    record: Mapping[str, Any]
    description: str
    data_ids: Iterable[str]


def write_options(options: Iterable[TunedOption], directory: Path) -> list[Path]:
    """Write `algorithm/NAME_tuned.yaml` for each. Only a file that was written in this way is replaced."""
    texts = {
        directory / each.group / f"{Path(each.record['name']).name}{TUNED_SUFFIX}.yaml": _format_option(each)
        for each in options
    }
    for path in texts:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise NarxsweepError(f"Cannot write to {path.parent}: {error.strerror}.") from None
    write_generated_files({path: text.encode() for path, text in texts.items()})
    return list(texts)


def _format_option(option: TunedOption) -> str:
    keys = _escape_interpolations({"_target_": get_import_path(option.record["_target_"]), **option.record["settings"]})
    ids = textwrap.indent(textwrap.fill(" ".join(sorted(set(option.data_ids))), 110), "  ")
    settings = OmegaConf.to_yaml(keys)
    return f"# Tuned as {replace_control_characters(option.description)}.\n{settings}{TUNED_ON}: >-\n{ids}\n"


def _escape_interpolations(value: Any) -> Any:
    """Return `value` with every `${` escaped, so that Hydra does not interpolate it."""
    if isinstance(value, dict):
        return {key: _escape_interpolations(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_escape_interpolations, value))
    return value.replace("${", r"\${") if isinstance(value, str) else value
