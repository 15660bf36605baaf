"""The sections of the report. Each turns statistics into findings, figures and tables."""
