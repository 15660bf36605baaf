# Each term's inclusion frequency and coefficient interval, over 200 block resamples of real data.
dataset: gas_furnace
preprocessing: none
preprocessing.resample: range(200)
terms: {ny: 3, nu: 4, degree: 2}
criterion: ebic
algorithm: exchange
