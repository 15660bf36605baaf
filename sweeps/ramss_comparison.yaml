# How often RaMSS finds exactly the true terms of the SysIdentPy book's systems, with 100 and with 200 models.
dataset: [s1, s2, s3, s4, s6]
dataset.seed: range(300)
criterion: ebic
algorithm: ramss
algorithm.population: [100, 200]
reference.nodes: 1000
