"""`narxsweep status`."""

from narxsweep.cli.console import print_line
from narxsweep.sweep.status import read_sweep_status
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.locking import is_being_written
from narxsweep.sweep.storage.manifest import MANIFEST


def execute_status(directory: Location, sweep: str | None) -> None:
    if not (directory / MANIFEST).is_file() and is_being_written(directory):
        print_line(f"A sweep into {directory} is starting, or waiting for workers. It has stored nothing yet.")
    else:
        print_line("\n".join(read_sweep_status(directory, sweep).format_sentences()))
