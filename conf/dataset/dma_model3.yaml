# Simulated Model 3 of Abd Samad et al., with their sinusoidal test record.
_target_: narxsweep.datasets.simulated.simulate
equation: >-
  0.5 + 0.4*u(t-1) + 0.2*y(t-1)*u(t-1) - 0.2*y(t-1)*u(t-2) + 0.3*y(t-2)*u(t-2) + 0.2*y(t-1)^2*y(t-2)
  + 0.7*y(t-1)^2*u(t-2) - 0.2*y(t-1)*u(t-1)^2 - 0.8*y(t-2)^3 - 0.4*u(t-1)^3
noise: 0.01
noise_shape: uniform
test_length: 100
test_input: [[0.5, 0.3, 0.0], [0.5, 0.4, 1.5707963267948966]]  # 0.5 (sin 0.3t + cos 0.4t)
terms: {ny: 2, nu: 2, degree: 3}
