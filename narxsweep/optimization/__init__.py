"""Least squares, the prediction-error method and covariances."""
