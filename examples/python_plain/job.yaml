name: python-plain
command: python train.py
metric: val_loss
mode: min
population: 8
steps: 3000
perturbation_interval: 300
space:
  learning_rate: {loguniform: [1e-3, 1]}
  weight_decay: {loguniform: [1e-6, 1e-2]}
