"""Sources of data sets: published measurements, simulated systems and files."""
