"""Fine-tunes a pretrained BERT with the Hugging Face Trainer, to tell a text's topic."""

import copy
import shutil
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from transformers import BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

import lineal.huggingface
from tests.benchmarks.quality import data
from tests.benchmarks.quality.meter import Meter


class Segment(TrainerCallback):
    """What a peer needs of a Trainer: new values after a resume, and a stop at a given step."""

    def __init__(self, params, last_step):
        self.params, self.last_step = params, last_step

    def on_train_begin(self, args, state, control, optimizer, lr_scheduler, **_):
        rate = self.params["learning_rate"]
        lr_scheduler.base_lrs = [rate] * len(optimizer.param_groups)
        for group, shape in zip(optimizer.param_groups, lr_scheduler.lr_lambdas, strict=True):
            group["lr"] = rate * shape(state.global_step)
            if group["weight_decay"]:
                group["weight_decay"] = self.params["weight_decay"]

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.last_step:
            control.should_save = control.should_training_stop = True


class Training:
    def __init__(self, steps, batch_size):
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.steps, self.batch_size = steps, batch_size
        self.meter = Meter(batch_size)
        self.splits = {
            name: torch.utils.data.StackDataset(
                input_ids=tokens, attention_mask=(tokens != 0).long(), labels=labels
            )
            for name, (tokens, labels) in data.load("topics").items()
        }
        # Whole batches only, so that every step costs the same.
        whole = len(self.splits["train"]) // batch_size * batch_size
        self.splits["train"] = torch.utils.data.Subset(self.splits["train"], range(whole))
        self.pretrained = BertForSequenceClassification.from_pretrained(
            data.FOLDER / "bert",
            num_labels=len(data.TOPICS),
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )
        self.pretrained.get_input_embeddings().requires_grad_(False)

    def build(self):
        model = copy.deepcopy(self.pretrained)
        torch.nn.init.normal_(model.classifier.weight, std=model.config.initializer_range)
        model.classifier.register_forward_pre_hook(lambda _, args: self.meter.count(len(args[0])))
        return model

    def trainer(self, folder, **arguments):
        args = TrainingArguments(
            output_dir=folder,
            max_steps=self.steps,
            per_device_train_batch_size=self.batch_size,
            per_device_eval_batch_size=64,
            optim="adamw_torch_fused",
            use_cpu=True,
            disable_tqdm=True,
            report_to="none",
            logging_strategy="no",
            save_strategy="no",
            **arguments,
        )
        trainer = Trainer(
            model_init=self.build,
            args=args,
            train_dataset=self.splits["train"],
            eval_dataset=self.splits["validation"],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer

    def train(self, seed, params, steps, checkpoint, output):
        """Trains over the range `steps`, saves the state and returns the validation loss."""
        with tempfile.TemporaryDirectory() as folder:
            trainer = self.trainer(folder, seed=seed, **params)
            trainer.add_callback(Segment(params, steps[-1]))
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
            for path in Path(folder, f"checkpoint-{steps[-1]}").iterdir():
                shutil.move(path, output)
            return trainer.evaluate()["eval_loss"]

    def serve(self):
        """The body of a Lineal trial."""
        with tempfile.TemporaryDirectory() as folder:
            lineal.huggingface.train(self.trainer(folder))

    def test(self, folder):
        trainer = self.trainer(folder)
        trainer.model.load_state_dict(load_file(folder / "model.safetensors"))
        return trainer.evaluate(self.splits["test"])["eval_loss"]
