# Simulated: a second-order plant whose actuator saturates at 0.4.
_target_: narxsweep.datasets.simulated.simulate
equation: 1.2*y(t-1) - 0.5*y(t-2) + 0.6*clip(u(t-1),-0.4,0.4) + 0.3*clip(u(t-2),-0.4,0.4)
noise: 0.02
terms: {ny: 3, nu: 3, degree: 2, functions: ["clip(-0.4,0.4)"]}
