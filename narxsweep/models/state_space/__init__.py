"""A linear state-space model plus one tanh layer."""
