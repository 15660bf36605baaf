"""The results directory on disk."""
