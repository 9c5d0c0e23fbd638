# A residual convolutional net on Fashion-MNIST. fashion_mlp.yaml says where to get the data.
name: fashion_convnet
trainer:
  model: convnet
  data: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation_fraction: 0.03
  channels: [16, 32, 64]
  batch_size: 64
metric: val_loss
mode: min
population: 4
steps: 1000
seed: 1
space:
  learning_rate: {loguniform: [1e-3, 1e-1]}
  weight_decay: {uniform: [0, 0.3]}
  warmup_steps: {int: [0, 200]}
