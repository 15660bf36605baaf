"""Factors, terms and their parser; the table of functions; candidate sets and their regressors."""
