# Simulated system S6 of the SysIdentPy book, chapter 4.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.75*y(t-2) + 0.25*u(t-2) - 0.2*y(t-2)*u(t-2)
input_shape: normal
input_scale: 0.25
noise: 0.02
terms: {ny: 4, nu: 4, degree: 3}
