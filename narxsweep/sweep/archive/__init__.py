"""A study as one ZIP file, and its reproduction."""
