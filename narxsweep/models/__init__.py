"""The model protocols, and the model families."""
