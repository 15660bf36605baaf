# Simulated system S5 of the SysIdentPy book, chapter 4: S4 with noise terms.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.7*y(t-1)*u(t-1) + 0.6*u(t-2)^2 - 0.7*y(t-2)*u(t-2)^2 - 0.5*y(t-2) + 0.2*e(t-1) - 0.3*u(t-1)*e(t-2)
noise: 0.02
terms: {ny: 4, nu: 4, degree: 3}
