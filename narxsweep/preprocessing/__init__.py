"""Scaling, splitting, and detecting delays and oversampling."""
