# A small GPT learns the bytes of some 2.5 MB of sayings. On Debian and Ubuntu, `apt install
# fortunes` puts them at this path; any other text file, or folder of them, will do.
# pytorch_models.py loads the best model and lets it write.
name: gpt
trainer:
  model: gpt
  data: /usr/share/games/fortunes
  validation_fraction: 0.003
  depth: 4
  width: 128
  heads: 4
  context: 64
  batch_size: 12
metric: val_loss
mode: min
population: 4
steps: 500
seed: 1
space:
  learning_rate: {loguniform: [3e-4, 2e-2]}
  weight_decay: {uniform: [0, 0.3]}
  warmup_steps: {int: [0, 100]}
  beta2: 0.99
  max_grad_norm: 1
