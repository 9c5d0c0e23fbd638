# An MLP on Fashion-MNIST. On Debian and Ubuntu, `apt install dataset-fashion-mnist` puts the data
# at these paths. Elsewhere, get it from github.com/zalandoresearch/fashion-mnist and edit them.
name: fashion_mlp
trainer:
  data: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation_data: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
  validation_labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  hidden: [256, 128]
  batch_size: 128
metric: val_accuracy
mode: max
algorithm: pbt
population: 8
steps: 2000
perturbation_interval: 200
seed: 1
space:
  learning_rate: {loguniform: [1e-5, 1e-1]}
  weight_decay: {uniform: [0, 0.1]}
  warmup_steps: {int: [0, 600]}
