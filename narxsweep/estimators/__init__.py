"""Estimators, which turn training signals into a model, and `fit`."""
