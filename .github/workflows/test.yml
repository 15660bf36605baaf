name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv sync --locked
      - name: Run the README's commands
        shell: bash
        run: |
          uv run narxsweep run abc_vs_bpso
          uv run narxsweep report results/abc_vs_bpso
          uv run narxsweep fit examples/motor.csv -u volts -y rpm
      - run: uv run pytest
      - run: uv run pytest -m slow
      - name: Check array bounds in the kernels
        if: runner.os == 'Linux'
        run: uv run pytest
        env:
          NUMBA_BOUNDSCHECK: "1"
