import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import narxsweep

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def data_file():
    """The path of a published data file in NARXSWEEP_DATA; skips the test where there is none."""

    def find(name):
        path = Path(os.environ.get("NARXSWEEP_DATA", "")) / name
        if not path.is_file():
            pytest.skip(f"needs {name} in the folder that NARXSWEEP_DATA names")
        return path

    return find


@pytest.fixture(scope="session")
def gas_furnace(data_file):
    data_file("gas_furnace.csv")
    return narxsweep.load_dataset("gas_furnace").signals


@pytest.fixture(autouse=True)
def code_store(tmp_path_factory, monkeypatch):
    """The directory for copies of users' code, which tests must not add to the developer's own."""
    directory = tmp_path_factory.getbasetemp() / "data"
    monkeypatch.setenv("XDG_DATA_HOME", str(directory))
    return directory / "narxsweep" / "code"


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_sessionstart():
    # A shell's background job inherits Ctrl-C as ignored, and would pass that on to the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
