# Simulated Model 1 of Abd Samad et al.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.5*y(t-1) + 0.3*u(t-2) + 0.3*y(t-1)*u(t-1) + 0.5*u(t-1)^3
noise: 0.01
noise_shape: uniform
terms: {ny: 1, nu: 2, degree: 3}
