name: t5
command: python train.py
metric: eval_rouge1
mode: max
algorithm: pbt
population: 4
perturbation_interval: 1
keep_checkpoints: 3  # Beside the best one, so 4 in all.
diagnostics_interval: 2
seed: 1
space:
  learning_rate: {loguniform: [1e-4, 1e-1]}
  weight_decay: {uniform: [0, 0.1]}
  warmup_steps: {int: [0, 3]}
  epochs: {choice: [2, 3, 4, 5]}
