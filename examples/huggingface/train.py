"""A tiny BERT learns whether a sequence has more high or low tokens. It downloads nothing."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

import lineal.huggingface

set_seed(0)
tokens = torch.randint(1, 21, (768, 9))
examples = [{"input_ids": row, "labels": int((row > 10).sum() > 4)} for row in tokens]
config = BertConfig(
    vocab_size=21, hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
)
trainer = Trainer(
    BertForSequenceClassification(config),
    TrainingArguments("output", per_device_train_batch_size=32, per_device_eval_batch_size=128),
    train_dataset=examples[128:],
    eval_dataset=examples[:128],
)
lineal.huggingface.train(trainer)  # In place of trainer.train().
