"""Counts the work of a search at the model, so that every method is charged alike."""

import torch

# A training step is a forward pass and a backward pass of twice its cost.
FORWARD_SHARE = 1 / 3


class Meter:
    """Work in training steps."""

    def __init__(self, batch_size):
        self.batch_size = batch_size
        self.trained = self.evaluated = 0

    def count(self, examples):
        if torch.is_grad_enabled():
            self.trained += examples
        else:
            self.evaluated += examples

    def take(self):
        """The work since the last call."""
        work = {
            "training_steps": self.trained / self.batch_size,
            "evaluation_steps": self.evaluated / self.batch_size * FORWARD_SHARE,
        }
        self.trained = self.evaluated = 0
        return work
