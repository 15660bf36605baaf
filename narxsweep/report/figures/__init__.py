"""Figures, each drawn from a statistic's data frame."""
