"""Config, plan, batches, executors and the Parquet store. Only this package knows Hydra or Ray."""
