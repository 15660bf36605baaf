# Simulated system S2 of the SysIdentPy book, chapter 4.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.8*y(t-1) + 0.4*u(t-1) + 0.4*u(t-1)^2 + 0.4*u(t-1)^3
input_shape: normal
input_scale: 0.3
noise: 0.01
terms: {ny: 4, nu: 4, degree: 3}
