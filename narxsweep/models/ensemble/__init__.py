"""A robust average of models."""
