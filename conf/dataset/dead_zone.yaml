# Simulated: a second-order plant whose actuator ignores inputs within 0.3 of zero.
_target_: narxsweep.datasets.simulated.simulate
equation: 1.2*y(t-1) - 0.5*y(t-2) + 0.6*u(t-1) - 0.6*clip(u(t-1),-0.3,0.3)
noise: 0.02
terms: {ny: 3, nu: 3, degree: 2, functions: ["clip(-0.3,0.3)"]}
