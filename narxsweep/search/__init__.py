"""Problems, criteria, the subset evaluator, and one module for each algorithm."""
