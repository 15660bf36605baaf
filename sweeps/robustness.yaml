# Recovery of the true terms by noise level and record length, over 20 realisations.
dataset: [dma_model1, s2, s4]
dataset.noise: [0.01, 0.03, 0.1]
dataset.length: [100, 300, 1000]
dataset.seed: range(20)
criterion: ebic
algorithm: [dma, exchange]
