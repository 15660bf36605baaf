"""From sweep files and overrides to checked options."""
