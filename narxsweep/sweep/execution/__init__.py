"""From a plan to rows: batches, workers and Ray."""
