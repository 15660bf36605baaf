"""A data set from the user's own files."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from narxsweep.data.in_memory import make_default_names
from narxsweep.data.signals import Dataset, Signals, join_records
from narxsweep.datasets.perturbation import accept_perturbations
from narxsweep.utils.settings import NEUTRAL_DEFAULT, Count, Positive

Column = int | str


@accept_perturbations
def load(
    *,
    path: str | list[str],
    output: Column,
    input: Column | list[Column] | None = None,
    other_outputs: Annotated[Column | list[Column] | None, NEUTRAL_DEFAULT] = None,
    test_path: str | list[str] | None = None,
    decimate: Count = 1,
    sheet: int | str | None = None,
    time: bool | int | str | None = None,
    decimal: Literal[".", ","] | None = None,
    sample_time: Annotated[Positive | None, NEUTRAL_DEFAULT] = None,
) -> Dataset:
    """Your own file. A list of paths is several records, and a list of inputs is several inputs.

    Parameters
    ----------
    path : str or list of str
        The data file, or one file per record.
    output : str or int
        The output column, as a name or a 0-based index.
    input : str, int, list or None, default None
        The input columns.
    other_outputs : str, int, list or None, default None
        Columns of other outputs, whose lags are candidates like the output's own.
    test_path : str, list of str or None, default None
        The files of the test records.
    decimate : int, default 1
        Keep every n-th sample, without filtering.
    sheet : str, int or None, default None
        A workbook's sheet, by name or 0-based index.
    time : str, int, bool or None, default None
        The time column. None detects it, True detects and requires it, and False ignores time.
    decimal : {".", ","} or None, default None
        The decimal mark, for files in which it is ambiguous.
    sample_time : float or None, default None
        The sample time before decimation. It overrides the file's.
    """
    from narxsweep.data.files import read_signals

    other_columns = as_list(other_outputs)

    def read_records(paths: str | list[str]) -> Signals:
        options: dict[str, Any] = {"sheet": sheet, "time": time, "decimal": decimal}
        records = [
            read_signals(record_path, other_columns + as_list(input), output, **options)
            for record_path in as_list(paths)
        ]
        timed = [replace(record, sample_time=sample_time or record.sample_time) for record in records]
        signals = replace(join_records(timed), n_other_outputs=len(other_columns))
        if signals.names == make_default_names(signals.n_inputs):
            signals = replace(signals, names=make_default_names(len(as_list(input)), signals.n_outputs))
        return signals.decimate(decimate)

    return Dataset(read_records(path), read_records(test_path) if test_path else None)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
