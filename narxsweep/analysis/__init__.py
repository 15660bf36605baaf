"""Statistics of a results directory, as data frames."""
