# Simulated system S4 of the SysIdentPy book, chapter 4.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.7*y(t-1)*u(t-1) + 0.6*u(t-2)^2 - 0.7*y(t-2)*u(t-2)^2 - 0.5*y(t-2)
noise: 0.04
terms: {ny: 4, nu: 4, degree: 3}
