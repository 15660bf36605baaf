"""`narxsweep dashboard`: a read-only Dash application on the statistics of `analysis`."""
