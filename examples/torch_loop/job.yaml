name: torch-loop
command: python train.py
metric: val_loss
mode: min
population: 8
epochs: 8
perturbation_interval: 1
space:
  learning_rate: {loguniform: [1e-4, 1e-1]}
  weight_decay: {uniform: [0, 0.3]}
  warmup_steps: {int: [0, 150]}
  dropout: {uniform: [0, 0.5]}
  width: {choice: [64, 128], mutable: false}
