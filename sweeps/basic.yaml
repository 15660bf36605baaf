# One run, to build on from the command line. Every other sweep starts from these values.
dataset: dc_motor
preprocessing: usual
estimator: polynomial
criterion: ebic
algorithm: exchange
seed: 0
executor: auto
