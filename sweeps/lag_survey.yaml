# Which lags and degree let DMA pass the correlation tests, as in section 5.2 of Abd Samad et al.
dataset: gas_furnace
preprocessing: none
terms.ny: range(1, 9)
terms.nu: range(1, 6)
terms.degree: [1, 2, 3]
criterion: bic

algorithm: dma
algorithm.first_valid: true
