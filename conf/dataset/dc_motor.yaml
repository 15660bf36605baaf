# Simulated: the model that Lacerda et al. (2017) identified from a real motor.
_target_: narxsweep.datasets.simulated.simulate
equation: >-
  1.7813*y(t-1) - 0.7962*y(t-2) + 0.0339*u(t-1) + 0.0338*u(t-2) - 0.1597*y(t-1)*u(t-1)
  - 0.1396*y(t-1)*u(t-2) + 0.1297*y(t-2)*u(t-1) + 0.1086*y(t-2)*u(t-2) + 0.0085*y(t-2)^2
length: 1000
input_mean: 0.5
input_scale: 0.5
input_hold: [5, 30]
noise: 0.001
terms: {ny: 2, nu: 2, degree: 2}
