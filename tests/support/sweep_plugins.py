"""User components for the tests. Files in the directory `faults` select the fault to inject."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import narxsweep


@dataclass
class Sampler:
    samples: int = 20
    pause: float = 0.0
    faults: str = ""

    def search(self, evaluator, rng):
        time.sleep(self.pause)
        has_fault = rng.random() < 0.1
        if self.faults and has_fault:
            self.inject_fault(Path(self.faults))
        evaluator(rng.random((self.samples, evaluator.n_candidates)) < 0.5)

    def inject_fault(self, directory):
        if (directory / "raise").exists():
            raise RuntimeError("injected fault")
        if (directory / "raise with a cause").exists():
            raise RuntimeError("no table") from OSError(os.fsdecode(b"cannot open caf\xe9.txt"))
        if (directory / "die once").exists():
            (directory / "die once").unlink(missing_ok=True)
        elif not (directory / "die").exists():
            return
        os.kill(os.getpid(), signal.SIGKILL)


@dataclass
class Fractional:
    limit: float = 0.5  # an integer in ABC
    score: str = "a reserved name"

    def search(self, evaluator, rng):
        evaluator(rng.random(evaluator.n_candidates) < self.limit)


@dataclass
class Tunable:
    F: float = 0.5
    CR: float = 0.5
    label: str = ""
    options: dict = field(default_factory=lambda: {"a": 1, "z": 0})

    def search(self, evaluator, rng):
        evaluator(rng.random((5, evaluator.n_candidates)) < 0.5)


@dataclass
class Endless:
    """Never returns on about half of the seeds. It suppresses Exception, or BaseException if `catches_interrupts`."""

    catches_interrupts: bool = False
    marker: str = "endless"

    def search(self, evaluator, rng):
        evaluator(np.ones(evaluator.n_candidates, dtype=bool))
        if rng.random() < 0.5:
            with suppress(BaseException if self.catches_interrupts else Exception):
                Path(self.marker).touch()
                while True:
                    time.sleep(0.01)


class HannanQuinn(narxsweep.Criterion):
    def penalty(self, k, n, n_candidates):
        return 2 * k * np.log(np.log(n))


def make_squares(length: int = 100):
    u = np.random.default_rng(0).normal(size=length)
    return narxsweep.Dataset(narxsweep.as_signals(u, np.roll(u, 1) ** 2 + 0.1 * np.roll(u, 50)))
