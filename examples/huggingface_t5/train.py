"""Fine-tunes T5 to maximise ROUGE-1. `python train.py` trains once, without a study."""

import re
from collections import Counter
from typing import Any

import docstrings
import numpy as np
import transformers

import lineal.huggingface

MODEL = "google-t5/t5-small"
TRAINING_EXAMPLES, VALIDATION_EXAMPLES = 96, 48  # Small enough for two cores.

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)
examples: Any = [
    dict(tokenizer(f"summarize: {text}", text_target=name, max_length=40, truncation=True))
    for text, name in docstrings.pairs()[: VALIDATION_EXAMPLES + TRAINING_EXAMPLES]
]


def rouge1(guess: str, truth: str) -> float:
    """The F1 score of the words that two texts share."""
    guessed, true = (Counter(re.findall(r"[a-z0-9]+", text.lower())) for text in (guess, truth))
    return 2 * (guessed & true).total() / (guessed.total() + true.total())


def compute_metrics(output: Any) -> dict[str, float]:
    guesses, truths = (
        tokenizer.batch_decode(np.where(ids < 0, tokenizer.pad_token_id, ids), True)
        for ids in (output.predictions, output.label_ids)
    )
    return {"rouge1": float(np.mean(list(map(rouge1, guesses, truths))))}


trainer = transformers.Seq2SeqTrainer(
    model,
    transformers.Seq2SeqTrainingArguments(
        output_dir="output",
        learning_rate=1e-3,
        num_train_epochs=3,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=8,
        gradient_checkpointing=True,
        per_device_eval_batch_size=48,
        eval_strategy="epoch",
        save_strategy="no",
        predict_with_generate=True,
        generation_max_length=10,
    ),
    data_collator=transformers.DataCollatorForSeq2Seq(tokenizer, model),
    train_dataset=examples[VALIDATION_EXAMPLES:],
    eval_dataset=examples[:VALIDATION_EXAMPLES],
    processing_class=tokenizer,
    compute_metrics=compute_metrics,
)
# T5's loss is a mean over one batch. Without this, the Trainer adds up the 8 accumulated ones.
trainer.model_accepts_loss_kwargs = False
lineal.huggingface.train(trainer)  # In place of trainer.train().
