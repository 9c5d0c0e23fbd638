"""What the built-in trainer does for an IDX job, in PyTorch at its fastest eager settings."""

import gzip
import itertools

import numpy as np
import torch
from precision import HAS_BF16
from torch import nn
from torch.nn.functional import cross_entropy

EVAL_BATCH_SIZE = 1000


def read_idx(path):
    with gzip.open(path) as file:
        content = file.read()
    rank = content[3]
    count = int.from_bytes(content[4:8], "big")
    return torch.tensor(np.frombuffer(content, np.uint8, offset=4 + 4 * rank)).view(count, -1)


def read_examples(images, labels):
    return read_idx(images).float().div_(255), read_idx(labels).view(-1).long()


class Training:
    def __init__(self, job):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.job, trainer = job, job["trainer"]
        self.train = read_examples(trainer["data"], trainer["labels"])
        self.validation = read_examples(trainer["validation_data"], trainer["validation_labels"])
        self.reset()

    def reset(self):
        inputs, targets = self.train
        sizes = [inputs.shape[1], *self.job["trainer"]["hidden"], int(targets.max()) + 1]
        layers = []
        for shape in itertools.pairwise(sizes):
            layers += [nn.Linear(*shape), nn.ReLU(inplace=True)]
        self.model = nn.Sequential(*layers[:-1])
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.step = 0

    def train_round(self, params):
        inputs, targets = self.train
        total, size = self.job["steps"], self.job["trainer"]["batch_size"]
        group = self.optimizer.param_groups[0]
        group["weight_decay"] = params["weight_decay"]
        batches = torch.randperm(len(inputs)).split(size)
        for rows in batches[: self.job["perturbation_interval"]]:
            self.step += 1
            warmup = min(1, self.step / max(1, params["warmup_steps"]))
            group["lr"] = params["learning_rate"] * warmup * max(0, total - self.step + 1) / total
            with torch.autocast("cpu", enabled=HAS_BF16):
                outputs = self.model(inputs.index_select(0, rows))
                loss = cross_entropy(outputs, targets.index_select(0, rows))
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

    def evaluate(self):
        inputs, targets = self.validation
        with torch.inference_mode(), torch.autocast("cpu", enabled=HAS_BF16):
            outputs = torch.cat([self.model(part) for part in inputs.split(EVAL_BATCH_SIZE)])
            return {
                "val_loss": cross_entropy(outputs, targets).item(),
                "val_accuracy": (outputs.argmax(1) == targets).float().mean().item(),
            }

    def save(self, path):
        torch.save((self.model.state_dict(), self.optimizer.state_dict(), self.step), path)

    def load(self, path):
        weights, moments, self.step = torch.load(path)
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(moments)
