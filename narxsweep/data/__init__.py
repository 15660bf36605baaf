"""Signals from arrays and files; scaling and splits."""
