"""Runners for a model's exported code. Each takes inputs and initial outputs as columns, and returns the outputs."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

C_FLAGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


def require_program(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def run_python_export(model, u, y, directory, n_initial=None):
    exec(model.export("python"), namespace := {})
    start = y[:, 0] if y.shape[1] == 1 else y
    return np.reshape(namespace["simulate"](u.tolist(), start[:n_initial].tolist()), y.shape)


def run_c_export(model, u, y, directory):
    require_program("cc")
    (directory / "model.c").write_text(model.export("c"))
    subprocess.run(["cc", *C_FLAGS, "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"], cwd=directory, check=True)
    inputs, outputs = np.array(u, order="C"), np.array(y, order="C")
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (inputs, outputs))
    assert ctypes.CDLL(str(directory / "model.so")).narx_simulate(ctypes.c_size_t(len(y)), *pointers) == len(y)
    return outputs


def run_matlab_export(model, u, y, directory, n_initial=None):
    require_program("octave-cli")
    (directory / "narx_simulate.m").write_text(model.export("matlab"))
    np.savetxt(directory / "data.txt", np.column_stack([y, u]))
    call = f"narx_simulate(d(:, {y.shape[1] + 1}:end), d(1:{n_initial or len(y)}, 1:{y.shape[1]}))"
    return run_octave(f"d = load('data.txt'); printf('%.17g\\n', {call}')", directory).reshape(y.shape)


def run_octave(script, directory):
    process = subprocess.run(
        ["octave-cli", "--eval", script], cwd=directory, capture_output=True, text=True, check=True
    )
    assert "warning" not in process.stderr
    return np.array(process.stdout.split(), dtype=float)


RUNNERS = [run_python_export, run_c_export, run_matlab_export]
