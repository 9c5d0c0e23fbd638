"""Trains a network from scratch with AdamW. Every search method drives this same code."""

import numpy as np
import torch
from torch.nn import functional

import lineal
from tests.benchmarks.quality import data, models
from tests.benchmarks.quality.meter import Meter

STATE = "state.npy"


class Training:
    """The weights and AdamW's two moments are the rows of one array, which is the checkpoint."""

    def __init__(self, steps, model, data_set, batch_size, examples=None, decays=True):
        self.steps, self.batch_size, self.decays = steps, batch_size, decays
        self.meter = Meter(batch_size)
        self.splits = data.load(data_set)
        self.splits["train"] = [tensor[:examples] for tensor in self.splits["train"]]
        self.build = getattr(models, model)
        self.model = self.build()
        self.parameters = list(self.model.parameters())
        self.state = torch.zeros(3, sum(weights.numel() for weights in self.parameters))
        torch.nn.utils.vector_to_parameters(self.state[0], self.parameters)  # Makes them views.

    def loss(self, inputs, labels):
        self.meter.count(len(inputs))
        return functional.cross_entropy(self.model(inputs).flatten(0, -2), labels.flatten())

    @torch.no_grad()
    def evaluate(self, split="validation"):
        return self.loss(*self.splits[split]).item()

    def load(self, folder):
        self.state.copy_(torch.from_numpy(np.load(folder / STATE)))

    def rate(self, params, step):
        warmup = min(1, step / max(1, params["warmup_steps"]))
        decay = (self.steps - step + 1) / self.steps if self.decays else 1
        return params["learning_rate"] * warmup * decay

    def train(self, seed, params, steps, checkpoint, output):
        """Trains over the range `steps`, saves the state and returns the validation loss."""
        if checkpoint:
            self.load(checkpoint)
        else:
            torch.manual_seed(seed)
            self.state.zero_()
            self.state[0] = torch.nn.utils.parameters_to_vector(self.build().parameters()).data
        inputs, labels = self.splits["train"]
        order = np.random.default_rng(seed).integers(0, len(inputs), (self.steps, self.batch_size))
        weights, first, second = self.state
        self.total = torch.zeros_like(weights)
        for step in steps:
            batch = torch.from_numpy(order[step - 1])
            loss = self.loss(inputs.index_select(0, batch), labels.index_select(0, batch))
            parts = torch.autograd.grad(loss, self.parameters)
            gradient = torch.cat([part.flatten() for part in parts])
            # What torch.optim.AdamW(fused=True) calls, without its cost per step.
            torch._fused_adamw_(
                *([weights], [gradient], [first], [second], [], [torch.tensor(float(step))]),
                lr=self.rate(params, step),
                beta1=0.9,
                beta2=0.999,
                weight_decay=params["weight_decay"],
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
            self.total += weights
        np.save(output / STATE, self.state.numpy())
        return self.evaluate()

    def serve(self):
        """The body of a Lineal trial."""
        for segment in lineal.segments():
            loss = self.train(
                segment.seed, segment.params, segment.steps, segment.checkpoint, segment.output
            )
            averaged = None
            if segment.averaged_output:
                self.state[0] = self.total / len(segment.steps)
                np.save(segment.averaged_output / STATE, self.state.numpy())
                averaged = {"eval_loss": self.evaluate()}
            segment.finish(eval_loss=loss, averaged=averaged)

    def test(self, folder):
        self.load(folder)
        return self.evaluate("test")
