name: huggingface
command: python train.py
metric: eval_loss
mode: min
epochs: 3
population: 4
