# Simulated system S1 of the SysIdentPy book, chapter 4.
_target_: narxsweep.datasets.simulated.simulate
equation: -1.7*y(t-1) - 0.8*y(t-2) + u(t-1) + 0.81*u(t-2)
input_scale: 2.0
noise: 0.01
terms: {ny: 4, nu: 4, degree: 3}
