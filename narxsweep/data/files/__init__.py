"""Signals from data files: delimited text, workbooks, Parquet, NumPy and MATLAB."""

from narxsweep.data.files.reader import read_signals

__all__ = ["read_signals"]
