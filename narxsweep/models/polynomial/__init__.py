"""Polynomial NARX models: equations, simulation, model files and exports."""
