# Simulated: the position of a mass on a spring, with viscous and Coulomb friction.
_target_: narxsweep.datasets.simulated.simulate
equation: 1.6*y(t-1) - 0.8*y(t-2) + 0.3*u(t-1) - 0.05*sign(y(t-1)-y(t-2))
noise: 0.01
terms: {ny: 3, nu: 3, degree: 2, functions: [sign]}
