# Billings' simulated NARMAX example, as the helonayala/narmax repository gives it. The noise level is ours.
_target_: narxsweep.datasets.simulated.simulate
equation: 0.5*y(t-1) + u(t-2) + 0.1*u(t-2)^2 + 0.5*e(t-1) + 0.1*u(t-1)*e(t-2)
length: 400
input_shape: normal
noise: 0.04
terms: {ny: 2, nu: 2, degree: 2}
