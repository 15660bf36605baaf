"""Validation, forecasts, equilibria and linearisation, for any model that follows the protocols."""
