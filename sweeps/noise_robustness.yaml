# Recovery of the true terms by kind of noise, its level and the record's length, with and without a noise model.
dataset: [dma_model1, dma_model2, s4]
dataset.noise_kind: [white, ma, ar, output, spikes]
dataset.snr_db: [10, 20, 30]
dataset.length: [200, 500]
dataset.seed: range(8)
criterion: ebic
noise_model: [white, auto]
algorithm: [dma, exchange, validated]
# Recovery is judged against the true terms, so little is spent on the optimum.
reference.nodes: 1000
