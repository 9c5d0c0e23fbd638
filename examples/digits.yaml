# The quick start: a small network learns to read handwritten digits, in a few seconds.
name: digits
trainer:
  data: data/digits.csv
  target: label
  hidden: [128, 64]
  batch_size: 32
metric: val_loss
mode: min
population: 8
steps: 1000
seed: 1
space:
  learning_rate: {loguniform: [1e-4, 1e-1]}
  weight_decay: {uniform: [0, 0.5]}
  warmup_steps: {int: [0, 300]}
  dropout: {uniform: [0, 0.5]}
