"""Other libraries' estimators, by name. Each class is an attribute of its module, created on first access."""
