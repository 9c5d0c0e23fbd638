# A model of your own in C++. docs/cpp-models.md says how to build it.
name: spirals
command: '"$LINEAL_JOB_DIR"/build/spirals'
metric: val_loss
mode: min
population: 4
steps: 400
seed: 1
space:
  learning_rate: {loguniform: [1e-4, 1e-1]}
  weight_decay: {uniform: [0, 0.3]}
  dropout: {uniform: [0, 0.3]}
  width: {choice: [32, 64], mutable: false}
