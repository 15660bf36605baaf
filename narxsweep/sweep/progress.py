"""Progress callbacks of a running sweep."""

import warnings

from narxsweep.errors import NarxsweepWarning


class Progress:
    """Issues notes as warnings, and ignores other events. The command line's subclass draws a progress bar."""

    def __init__(self) -> None:
        self._slow_algorithms: set[str] = set()

    def begin(self, n_missing: int, n_stored: int, executor_description: str) -> None:
        pass

    def advance(self, n_runs: int) -> None:
        pass

    def note(self, text: str) -> None:
        warnings.warn(text, NarxsweepWarning, stacklevel=2)

    def note_slow_run(self, algorithm: str, text: str) -> None:
        """Report only an algorithm's first slow run, since all of its runs may be slow."""
        if algorithm not in self._slow_algorithms:
            self._slow_algorithms.add(algorithm)
            self.note(text)
