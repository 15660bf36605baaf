"""The user's own algorithms, criteria and data sets: importing them, and observing what they depend on."""
