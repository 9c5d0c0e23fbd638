"""One Trainer for a small GPT-2, driven in three ways. Arguments: the job, and the side."""

import json
import sys
import tempfile
from pathlib import Path

from precision import HAS_BF16
from text import BATCH_SIZE, CONTEXT, HEADS, LAYERS, VOCABULARY, WIDTH, windows
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Examples:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return {"input_ids": self.rows[index], "labels": self.rows[index]}


class RecordScores(TrainerCallback):
    def __init__(self, path):
        self.path = path

    def on_evaluate(self, args, state, control, metrics, **_):
        with open(self.path, "a") as file:
            print(metrics["eval_loss"], file=file)


def build_model():
    sizes = {"n_layer": LAYERS, "n_embd": WIDTH, "n_head": HEADS, "n_positions": CONTEXT}
    no_dropout = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0)
    tokens = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    config = GPT2Config(activation_function="gelu_pytorch_tanh", **sizes, **no_dropout, **tokens)
    return GPT2LMHeadModel(config)


def build_trainer(job, **arguments):
    rows = windows(CONTEXT)
    held_out = 4 * BATCH_SIZE
    args = TrainingArguments(
        output_dir=tempfile.mkdtemp(),
        max_steps=job["steps"],
        per_device_train_batch_size=BATCH_SIZE,
        per_device_eval_batch_size=held_out,
        optim="adamw_torch_fused",
        use_cpu=True,
        bf16=HAS_BF16,
        disable_tqdm=True,
        report_to="none",
        **{"logging_strategy": "no", "save_strategy": "no"} | arguments,
    )
    return Trainer(
        model_init=build_model,
        args=args,
        train_dataset=Examples(rows[held_out:]),
        eval_dataset=Examples(rows[:held_out]),
    )


def alone(job):
    """One slot's share of the steps, with no search, evaluation or checkpoint."""
    for _ in range(job["population"] // int(sys.argv[3])):
        build_trainer(job, learning_rate=1e-3).train()


def in_lineal(job):
    import lineal.huggingface

    lineal.huggingface.train(build_trainer(job))


def in_ray(job):
    import ray_search

    _, folder = ray_search.start_ray()
    every = job["perturbation_interval"]
    trainer = build_trainer(
        job, eval_strategy="steps", eval_steps=every, save_strategy="steps", save_steps=every
    )
    trainer.add_callback(RecordScores(folder / "scores.txt"))
    trainer.hyperparameter_search(
        backend="ray",
        hp_space=lambda _: ray_search.space(job),
        n_trials=job["population"],
        scheduler=ray_search.scheduler(job, reports_per_round=1),
        # A Trainer that resumes at its last step trains on, so the search would never end.
        stop={"training_iteration": job["steps"] // every},
        reuse_actors=True,
        storage_path=str(folder / "results"),
        verbose=0,
    )


sides = {"alone": alone, "lineal": in_lineal, "ray": in_ray}
sides[sys.argv[2]](json.loads(Path(sys.argv[1]).read_text()))
