# 28 to 56 candidates, where swarms really fail and the optimum is still certified.
dataset: [gas_furnace, dma_model3]
preprocessing: none
criterion: bic
dataset.gas_furnace.terms.ny: [3, 4]
dataset.gas_furnace.terms.nu: [3, 4]
dataset.gas_furnace.terms.degree: 2
dataset.dma_model3.terms.nu: [2, 3]
reference.nodes: 500000000

algorithm: [random, abc, bpso, sga, mga, dma, exchange]
algorithm.best_ever: true
algorithm.samples: 30000
algorithm.generations: 1500
seed: range(30)
