# Simulated Model 2 of Abd Samad et al.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.5*y(t-1) + 0.4*u(t-1) - 0.2*u(t-3) + 0.3*y(t-1)*u(t-1) + 0.1*y(t-2)^2 + 0.4*u(t-3)^2
noise: 0.01
noise_shape: uniform
terms: {ny: 2, nu: 3, degree: 2}
