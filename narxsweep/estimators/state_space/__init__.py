"""Estimation of state-space models."""
